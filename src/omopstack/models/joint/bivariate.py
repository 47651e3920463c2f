"""The posterior of a probit model of two outcomes, on its exact likelihood."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr, ndtri

from omopstack.models.joint.cells import Floats, Outcomes
from omopstack.models.joint.normal import FAR, indicator_covariance
from omopstack.models.joint.posterior import sample

PRIOR_VARIANCE = 10.0
LARGEST_Z = 9.0  # 1 - rho is then 3e-8
EXACT_ROWS = 20_000
SAMPLED_ROWS = 8_000


def draw_pair(design: Floats, Y: Outcomes, draws: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Draws of the coefficients (chains, draws, outcomes, columns) and of the correlation (chains, draws)."""
    density = _Density(np.ascontiguousarray(design.T), np.ascontiguousarray(2.0 * Y.T - 1), np.ones(len(Y)))
    start = np.zeros((2, design.shape[1]))
    start[:, 0] = ndtri(Y.mean(axis=0))
    mode = density.mode(np.r_[start.ravel(), 0])
    curvature = density.curvature(mode)
    values, vectors = np.linalg.eigh(curvature)
    root = (vectors / np.sqrt(np.maximum(values, 1 / PRIOR_VARIANCE))) @ vectors.T
    slope = np.zeros(len(mode))
    if len(Y) > EXACT_ROWS:
        # All rows give the normal part. The small departure from it is measured on a weighted sample.
        density = density.thinned(mode, root @ root)
        slope, bend = density.at(mode)[1] @ root, root @ density.curvature(mode) @ root
    else:
        bend = np.eye(len(mode))

    def remainder(x: Floats) -> tuple[float, Floats]:
        value, gradient = density.at(mode + root @ x, rough=True)
        return value - slope @ x + x @ bend @ x / 2, gradient @ root - slope + bend @ x

    points = mode + sample(remainder, len(mode), draws, random) @ root
    return points[..., :-1].reshape(*points.shape[:2], 2, -1), _correlation(points[..., -1])


def _correlation(z: Floats) -> Floats:
    return np.tanh(np.clip(z, -LARGEST_Z, LARGEST_Z))


@dataclass(frozen=True)
class _Density:
    """The log posterior at a point: both outcomes' coefficients, then z = atanh(rho). Arrays end with the row axis."""

    columns: Floats
    signs: Floats
    weights: Floats

    def at(self, point: Floats, rough: bool = False) -> tuple[float, Floats]:
        """The value and the gradient. `rough` is accurate enough for sampling, but not for finding the mode."""
        rows, coef, z = _Rows(self, point, rough), point[:-1], point[-1]
        # A uniform rho has the density 1 / cosh(z)^2 in z.
        value = self.weights @ np.log(rows.risk) - coef @ coef / (2 * PRIOR_VARIANCE) - 2 * np.logaddexp(z, -z)
        slopes = ((rows.by_limit * self.weights) @ self.columns.T).ravel() - coef / PRIOR_VARIANCE
        return float(value), np.r_[slopes, rows.by_rho @ self.weights * rows.variance - 2 * np.tanh(z)]

    def curvature(self, point: Floats) -> Floats:
        """Minus the Hessian."""
        second = _Rows(self, point).curvatures() * self.weights
        parts = (self.columns, self.columns, np.ones((1, len(self.weights))))
        prior = np.r_[np.full(len(point) - 1, 1 / PRIOR_VARIANCE), 2 * (1 - np.tanh(point[-1]) ** 2)]
        blocks = [[(left * second[i, j]) @ right.T for j, right in enumerate(parts)] for i, left in enumerate(parts)]
        return np.block(blocks) + np.diag(prior)

    def mode(self, start: Floats) -> Floats:
        def loss(point: Floats) -> tuple[float, Floats]:
            value, gradient = self.at(point)
            return -value, -gradient

        return minimize(loss, start, jac=True, hess=self.curvature, method="trust-exact", options={"gtol": 1e-3}).x

    def thinned(self, point: Floats, covariance: Floats) -> Self:
        """A systematic sample that favours influential rows, weighted to stand for all, whatever their order."""
        rows, width = _Rows(self, point), len(self.columns)
        second = np.abs(rows.curvatures())
        influence = second[2, 2] * covariance[-1, -1]
        for k in range(2):
            own = slice(k * width, (k + 1) * width)
            influence += second[k, k] * (self.columns * (covariance[own, own] @ self.columns)).sum(axis=0)
        chance = np.minimum(SAMPLED_ROWS * (0.75 * influence / influence.sum() + 0.25 / len(influence)), 1)
        order = np.lexsort((rows.limits.sum(axis=0), *self.signs))
        chosen = order[np.diff(np.floor(np.r_[0, chance[order].cumsum()] + 0.5)) > 0]
        return type(self)(self.columns.take(chosen, axis=1), self.signs.take(chosen, axis=1), 1 / chance[chosen])


class _Rows:
    """Each row's likelihood at a point, and the derivatives of its log by the two linear predictors and by rho."""

    def __init__(self, density: _Density, point: Floats, rough: bool = False) -> None:
        signs = density.signs
        self.rho = float(_correlation(point[-1]))
        self.variance = 1 - self.rho**2
        self.limits = np.clip(point[:-1].reshape(2, -1) @ density.columns, -FAR, FAR)
        a, b = self.limits
        agreement = signs[0] * signs[1]
        independent = ndtr(signs[0] * a) * ndtr(signs[1] * b)
        exact = independent + agreement * indicator_covariance(a, b, self.rho, rough)
        if rough:
            # Where the two terms nearly cancel, or are tiny, single precision leaves too few digits.
            delicate = np.flatnonzero(exact < 0.01 * independent + 1e-20)
            covariance = indicator_covariance(a[delicate], b[delicate], self.rho) if len(delicate) else 0
            exact[delicate] = independent[delicate] + agreement[delicate] * covariance
        # Below this floor the sum above is rounding error, and the likelihood is taken as flat.
        floor = 1e-12 * independent + 1e-300
        self.risk = np.maximum(exact, floor)
        inverse = (exact > floor) / self.risk
        # How far each limit lies from its mean given the other.
        self.apart = (self.limits - self.rho * self.limits[::-1]) / self.variance**0.5
        heights = np.exp(self.limits**2 / -2) * (inverse / np.sqrt(2 * np.pi))
        self.by_limit = signs * heights * ndtr((signs * self.apart)[::-1])
        self.by_rho = agreement * heights[0] * np.exp(self.apart[1] ** 2 / -2) / np.sqrt(2 * np.pi * self.variance)

    def curvatures(self) -> Floats:
        """Minus the second derivatives by the two linear predictors and z: 3 by 3 by rows."""
        rho, variance, by_z = self.rho, self.variance, self.by_rho * self.variance
        first = np.vstack([self.by_limit, by_z])
        second = first[:, None] * first
        for k in range(2):
            second[k, k] += self.limits[k] * self.by_limit[k] + rho * self.by_rho
            second[k, 1 - k] -= self.by_rho
            second[k, 2] += by_z * self.apart[k] / variance**0.5
            second[2, k] = second[k, 2]
        a, b = self.limits
        second[2, 2] += by_z * (rho * (1 + a * a + self.apart[1] ** 2) - a * b)
        return second
