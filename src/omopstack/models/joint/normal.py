"""Probabilities that correlated standard normal variables fall below or above their limits."""

from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri, owens_t, roots_legendre

from omopstack.models.joint.cells import Floats, independent_cells, shift_pair

NODES = ((0.3, 6), (0.6, 10), (0.8, 14), (0.925, 20), (0.975, 32))  # quadrature nodes by the largest |rho| they serve
FAR = 20.0  # standard deviations beyond which nothing changes that matters
BLOCK = 8192  # rows that fit the processor's cache


def indicator_covariance(a: Floats, b: Floats, rho: float, rough: bool = False) -> Floats:
    """P(A < a, B < b) - P(A < a) P(B < b) at correlation rho: the integral of the density from correlation 0 to rho.

    `rough` sums in single precision, which is several times faster and good to about six digits.
    """
    count = next((count for largest, count in NODES if abs(rho) <= largest), None)
    if count is None:
        return _by_owens_t(a, b, rho) - ndtr(a) * ndtr(b)
    nodes, weights = _legendre(count)
    angle = np.arcsin(rho)
    sines = np.sin(angle * nodes)
    factors = np.column_stack([sines, np.full(count, -0.5)]) / (1 - sines**2)[:, None]
    kind = np.float32 if rough else np.float64
    terms, factors, weights = np.array([a * b, a * a + b * b], kind), factors.astype(kind), weights.astype(kind)
    sums = np.empty(len(a))
    for first in range(0, len(a), BLOCK):
        exponents = factors @ terms[:, first : first + BLOCK]
        if rough:
            np.maximum(exponents, -70, out=exponents)  # underflow is slow
        sums[first : first + BLOCK] = weights @ np.exp(exponents, out=exponents)
    return sums * (angle / (2 * np.pi))


def orthant_risks(limits: Floats, correlation: Floats) -> Floats:
    """People by cells, where outcome k occurs if variable k falls below `limits[:, k]`.

    The last two variables are integrated exactly. Any before them are taken in turn at fixed quantiles of either side
    of their limit, so that the cells of a row sum to one and depend on that row alone.
    """
    outcomes = len(correlation)
    root = np.linalg.cholesky(correlation)
    last = root[-2:, -2:] @ root[-2:, -2:].T
    spread = np.sqrt(np.diag(last))
    quantiles, weights = _quantiles(outcomes - 2)

    def descend(left: Floats, mass: Floats, k: int) -> Floats:
        """People by the cells of outcomes k onwards. `left` is their limits, by outcome, person and quantile."""
        if k == outcomes - 2:
            pair = np.clip(left.reshape(2, -1).T / spread, -FAR, FAR)
            covariance = indicator_covariance(pair[:, 0], pair[:, 1], last[0, 1] / spread.prod())
            cells = shift_pair(independent_cells(ndtr(-pair), ndtr(pair)), covariance)
            return (mass[:, None, :] @ cells.reshape(*mass.shape, 4))[:, 0]
        halves = []
        for side in (-1, 1):
            share = ndtr(np.clip(side * left[0] / root[k, k], -FAR, FAR))
            value = side * ndtri(share * quantiles[k])
            halves.append(descend(left[1:] - root[k + 1 :, k, None, None] * value, mass * share, k + 1))
        return np.stack(halves, axis=2).reshape(len(mass), -1)

    step = BLOCK // len(weights)
    blocks = (limits[first : first + step].T for first in range(0, len(limits), step))
    return np.vstack(
        [descend(block[:, :, None], np.tile(weights, (block.shape[1], 1)), 0) for block in blocks],
    )


@cache
def _legendre(count: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes and weights on (0, 1)."""
    nodes, weights = roots_legendre(count)
    return (nodes + 1) / 2, weights / 2


@cache
def _quantiles(dimensions: int) -> tuple[Floats, Floats]:
    """Points of the unit cube, dimensions by points, and their weights."""
    if dimensions == 0:
        return np.empty((0, 1)), np.ones(1)
    # The substitution u = 3v^2 - 2v^3 tames the ends, where normal quantiles run off to infinity.
    nodes, weights = _legendre({1: 16, 2: 8, 3: 6}[dimensions])
    nodes, weights = nodes**2 * (3 - 2 * nodes), weights * 6 * nodes * (1 - nodes)
    grid = np.indices((len(nodes),) * dimensions).reshape(dimensions, -1)
    return nodes[grid], weights[grid].prod(axis=0)


def _by_owens_t(a: Floats, b: Floats, rho: float) -> Floats:
    a, b = np.where(np.abs(a) < 1e-100, 1e-100, a), np.where(np.abs(b) < 1e-100, 1e-100, b)
    spread = np.sqrt(1 - rho * rho)
    wedges = owens_t(a, (b - rho * a) / (a * spread)) + owens_t(b, (a - rho * b) / (b * spread))
    return (ndtr(a) + ndtr(b) - (a * b < 0)) / 2 - wedges
