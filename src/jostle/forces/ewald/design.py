"""Predicts a mesh's force error, and designs the splitting and window that minimise it.

The error is the root mean square for uncorrelated charges (Hockney and Eastwood's Q), in units of
the cutoff. It has two parts: the modes beyond the grid, which are lost, and the aliases of those
within it. Q is quadratic in the splitting, and nearly so in the window, so the two are solved for
in turn. The idea is that of prolate Ewald summation (Liang and others, arXiv:2505.09727), with
both functions held to short polynomials, and with no jump in either at its edge.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from jostle.model.arrays import Floats
from jostle.physics.splitting import ball_transform
from jostle.physics.window import Window, window_transform

# Modes are sampled at these phase changes per cell along each axis, each with its aliases.
_ANGLES = (np.arange(8) + 0.5) * np.pi / 8
_ALIASES = np.arange(-8, 9)
_OWN = 8  # the place of the mode itself among them
_ALIASED = _ANGLES[:, None] + 2 * np.pi * _ALIASES
_CELL = 8 * (np.pi / 8) ** 3  # the volume that a sample stands for, in all octants
_SQUARES = _ANGLES[:, None, None] ** 2 + _ANGLES[:, None] ** 2 + _ANGLES**2
# The lengths at which the lost modes are sampled.
_LOST = np.linspace(np.pi, 8 * np.pi, 400)


@dataclass(frozen=True, eq=False)
class Design:
    """The shares of a PolynomialSplitting, its window, and their error."""

    shares: tuple[float, ...]
    window: Window
    error: float


def mesh_error(transform: Callable[[Floats], Floats], window: Window, cells: float) -> float:
    """Return the error for a cloud with this `transform`, and `cells` grid steps to a cutoff."""
    spectrum = window_transform(window.pieces, _ALIASED)
    weights = _error_weights(spectrum, window.response(_ANGLES), cells)
    return float(np.sqrt(max(weights @ transform(_wave_numbers(cells)) ** 2, 0)))


@functools.cache
def design(cells: float, degree: int, order: int) -> Design:
    """Return the best splitting of `degree` and window of `order`, for `cells` to a cutoff.

    The cloud's density falls to zero at the cutoff. That costs one degree, and saves more: the
    force then ends with no kink, so the pair list needs 0.01 nm less buffer.
    """
    basis, spectra = _window_basis(order)
    clouds = np.array(
        [ball_transform(power, _wave_numbers(cells)) for power in range(1, degree + 1)]
    )
    spectrum = np.sinc(_ALIASED / (2 * np.pi)) ** order
    for _ in range(5):
        weights = _error_weights(spectrum, spectrum[:, _OWN], cells)
        shares = np.linalg.solve(clouds * weights @ clouds.T, np.ones(degree))
        shares /= shares.sum()
        cloud = (shares @ clouds)[: _SQUARES.size].reshape(_SQUARES.shape)
        mix = _least_aliased(spectra, spectrum[:, _OWN], cloud**2 / _SQUARES)
        spectrum = np.tensordot(mix, spectra, 1)
    pieces = np.tensordot(mix, basis, 1)
    pieces /= window_transform(pieces, np.zeros(1))
    # Rounding keeps the generated source the same whichever LAPACK solved for it.
    shares = shares.round(7)
    shares[-1] += 1 - shares.sum()
    window = Window(pieces.round(9))
    return Design(
        (0.0, *shares.tolist()), window, mesh_error(lambda _: shares @ clouds, window, cells)
    )


def _wave_numbers(cells: float) -> Floats:
    return np.append(np.sqrt(_SQUARES), _LOST) * cells


def _error_weights(spectrum: Floats, response: Floats, cells: float) -> Floats:
    """Return what multiplies the squared transform, at each wave number, to give Q."""

    def cubed(values: Floats) -> Floats:
        return np.asarray(np.einsum("i,j,k->ijk", values, values, values))

    power = (spectrum / response[:, None]) ** 2
    mean_square = (power * _ALIASED**2).sum(axis=1) / power.sum(axis=1)
    pull = mean_square[:, None, None] + mean_square[:, None] + mean_square
    wrong = cubed(power.sum(axis=1)) ** 2 * pull / _SQUARES - 2 * cubed(power[:, _OWN]) + 1
    lost = 4 * np.pi * _share_outside_cube(_LOST / np.pi) * (_LOST[1] - _LOST[0])
    return np.asarray(np.append(wrong / _SQUARES * _CELL, lost) * 2 / np.pi * cells)


def _share_outside_cube(radii: Floats) -> Floats:
    """Bound the share of a sphere that lies outside the cube from −1 to 1: six caps."""
    return np.asarray(np.minimum(3 * (1 - 1 / radii), 1))


def _least_aliased(spectra: Floats, response: Floats, strengths: Floats) -> Floats:
    """Mix the basis windows so that their aliases, to first order, add least to Q."""
    gradient = (strengths / _SQUARES).sum(axis=(1, 2))[:, None]
    weights = gradient * (_ALIASED**2 - _ANGLES[:, None] ** 2)
    weights = (weights + 2 * strengths.sum(axis=(1, 2))[:, None]) / response[:, None] ** 2
    weights[:, _OWN] = 0
    aliasing = np.einsum("aij,ij,bij->ab", spectra, weights, spectra)
    return np.linalg.solve(aliasing, spectra[:, :, _OWN] / response @ weights[:, _OWN - 1])


@functools.cache
def _window_basis(order: int) -> tuple[Floats, Floats]:
    """Return a basis of the symmetric, continuous windows of degree `order`, and its spectra."""
    powers, rows = np.arange(order + 1), np.eye(order * (order + 1)).reshape(order, order + 1, -1)
    starts, ends = ((side**powers) @ rows for side in (-0.5, 0.5))
    joints = [starts[:1], starts[1:] - ends[:-1], ends[-1:]]
    mirrored = rows - (-1.0) ** powers[:, None] * rows[::-1]
    conditions = np.concatenate([*joints, mirrored.reshape(-1, rows.shape[-1])])
    basis = null_space(conditions).T.reshape(-1, order, order + 1)
    return basis, window_transform(basis, _ALIASED)
