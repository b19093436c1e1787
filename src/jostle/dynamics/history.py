"""A run's samples and their means, in bounded memory."""

import numpy as np

from jostle.model.interactions import get_size_in_bytes
from jostle.model.results import Energies

# A sample takes about 1 kB, and its energy groups up to 83 kB.
_MOST_SAMPLES, _MAX_INTERACTION_BYTES = 20_000, 32_000_000
# The first samples of a run hold the jump from rounded input coordinates.
_SETTLING_FRACTION = 0.1


def has_biased_pressure(sample: Energies) -> bool:
    """Return whether averages must take the group pressure in place of the atomic one.

    Under multiple time steps, samples fall on the outer steps. There the atomic pressure of
    flexible bonds is biased, and the group pressure is not.
    """
    return sample.slow_virial is not None and sample.group_pressure_tensor is not None


def get_unbiased_pressure(sample: Energies) -> float:
    """Return the pressure to average, in bar; 0 without a box."""
    if has_biased_pressure(sample):
        assert sample.group_pressure_tensor is not None
        return float(sample.group_pressure_tensor.trace()) / 3
    return sample.pressure or 0.0


class History:
    """Averages every sample, and keeps an evenly spaced selection and the last."""

    def __init__(self) -> None:
        self._kept: list[Energies] = []
        self._count, self._stride = 0, 1
        self._temperature_sum = self._pressure_sum = 0.0

    def add(self, sample: Energies) -> None:
        """Take in the next sample."""
        if self._count % self._stride == 0:
            self._kept.append(sample)
        size = len(self._kept) * get_size_in_bytes(sample.interactions)
        if len(self._kept) > _MOST_SAMPLES or size > _MAX_INTERACTION_BYTES:
            self._kept, self._stride = self._kept[::2], 2 * self._stride
        self._last = sample
        self._count += 1
        self._temperature_sum += sample.temperature
        self._pressure_sum += get_unbiased_pressure(sample)

    @property
    def samples(self) -> list[Energies]:
        """The samples that were kept."""
        return self._kept if self._kept[-1] is self._last else [*self._kept, self._last]

    @property
    def temperature(self) -> float:
        """The mean temperature."""
        return self._temperature_sum / self._count

    @property
    def pressure(self) -> float | None:
        """The mean pressure, where there is a box."""
        return None if self._last.pressure is None else self._pressure_sum / self._count

    def drift(self, atoms: int) -> float | None:
        """Return the slope of the conserved energy in kJ/mol/ps per atom, where there is one."""
        settled = self.samples[1 + int(_SETTLING_FRACTION * len(self.samples)) :]
        if len(settled) < 2 or settled[0].conserved is None:
            return None
        times = np.array([sample.time for sample in settled])
        conserved = np.array([sample.conserved for sample in settled])
        return float(np.polyfit(times - times[0], conserved, 1)[0]) / atoms
