"""Tests of whether samples come from the ensemble that statistical mechanics predicts."""

import numpy as np
from scipy import optimize, special, stats

BOLTZMANN, BAR = 0.008314462618, 16.60539067174
# With some forty seeded comparisons, this many standard errors keeps a false alarm below 1%.
ERRORS = 3.7


def independent(series):
    """Thin a series to about one sample for each two correlation times."""
    centred = np.asarray(series) - np.mean(series)
    spectrum = abs(np.fft.rfft(centred, 2 * len(centred))) ** 2
    correlation = np.fft.irfft(spectrum)[: len(centred) // 2] / (centred @ centred)
    # The envelope, since a box or a chain with inertia makes the correlation oscillate.
    envelope = np.maximum.accumulate(abs(correlation[: len(centred) // 10])[::-1])[::-1]
    floor = max(0.2, envelope[len(envelope) // 2])
    return np.asarray(series)[:: max(1, int(np.argmax(envelope <= floor)))]


def assert_gamma(series, shape, scale, bias=0.0):
    """Check the mean, the width and the whole distribution. The scale may be off by `bias`."""
    sample = independent(series)
    count, width = len(sample), np.sqrt(shape) * scale
    assert count > 100, "too few independent samples to tell"
    offset = np.mean(series) / (shape * scale) - 1
    assert abs(offset) < ERRORS / np.sqrt(count * shape) + bias, offset
    assert abs(np.std(series) / width - 1) < ERRORS / np.sqrt(2 * count) + bias, (
        np.std(series) / width
    )
    assert stats.kstest(sample / (1 + offset), stats.gamma(shape, scale=scale).cdf).pvalue > 1e-3


def fitted_slope(first, second, blocks=20):
    """Return the slope of ln(P₂/P₁) by maximum likelihood (Shirts, 2013), and its error."""
    values = np.array([first, second])
    labels, scaled = np.indices(values.shape)[0], (values - values.mean()) / values.std()

    def fit(kept):
        design = np.column_stack([np.ones(2 * kept.sum()), scaled[:, kept].ravel()])
        wanted = labels[:, kept].ravel()
        return optimize.root(lambda w: design.T @ (wanted - special.expit(design @ w)), [0, 0]).x[1]

    block = np.arange(len(first)) * blocks // len(first)
    slopes = np.array([fit(block != k) for k in range(blocks)]) / values.std()
    return slopes.mean(), slopes.std() * np.sqrt(blocks - 1)


def assert_slope(simulations, steps, quantity, expected):
    """Run two simulations until that slope is known to a tenth, check it, and return the samples.

    They take `steps` steps up to three times, since the error itself varies by a sixth.
    """
    runs = [], []
    for _ in range(3):
        for samples, simulation in zip(runs, simulations, strict=True):
            samples += simulation.run(steps).energies
        slope, error = fitted_slope(*([*map(quantity, samples)] for samples in runs))
        if error < 0.1 * abs(expected):
            break
    print(f"slope {slope / expected:.3f} ± {abs(error / expected):.3f} of exact")
    assert error < 0.1 * abs(expected), "too few independent samples to tell"
    assert abs(slope - expected) < ERRORS * error
    return runs
