"""The prior of `adaptive`, and the posterior mean of its few dense coefficients.

The prior is a mixture of Gaussians around the mean of log-odds. Each component is one account of how this site differs
from the sources: a little or a lot in its level of risk, in slope, in which base models suit it, in age and sex
effects. The sample weighs the accounts by their marginal likelihood, so a coefficient stays put until the labels
contradict it and then moves freely.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from omopstack.models.logistic import fit_logistic

# Standard deviations, each with its prior probability.
Spreads = dict[float, float]
LEVEL: Spreads = {0.1: 0.4, 0.7: 0.45, 2.5: 0.15}  # log-odds, beyond the sources' disagreement
SLOPE: Spreads = {0.2: 0.8, 0.7: 0.19, 10.0: 0.01}  # the sum of the weights, around 1
WEIGHT: Spreads = {0.2: 0.7, 0.8: 0.27, 4.0: 0.03}  # each weight, in equal shares
DEMOGRAPHIC: Spreads = {0.03: 0.7, 0.15: 0.25, 0.6: 0.05}  # log-odds per 15 years, and between the sexes
LOCAL: Spreads = {0.0: 0.9, 1.0: 0.1}  # the multiplier of a local correction
ALL_SUIT = 0.85  # the probability that no base model should be left out
MOST_SUBSETS = 20  # of one size

MAX_ROUNDS = 50
SETTLED = 1e-3  # in posterior standard deviations


@dataclass(frozen=True)
class Terms:
    """The columns of the regression, in order: an intercept, then this many of each kind."""

    models: int
    demographic: int
    local: int


def posterior_mean(X: np.ndarray, y: np.ndarray, offset: float, terms: Terms, disagreement: float) -> np.ndarray:
    """The coefficients of X, whose columns are centred. `disagreement` is the variance of the sources' levels.

    The likelihood is replaced by its quadratic expansion, under which the mixture's posterior is exact, and the
    expansion is moved to that posterior's mean until the two agree.
    """
    prior = _Prior(terms, disagreement)
    loose = 1 / prior.variances.max(axis=0)
    coef = fit_logistic(X, y, offset=offset, prior_mean=prior.directions[0], prior_precision=loose).coef
    pace, last = 1.0, np.zeros_like(coef)
    for _ in range(MAX_ROUNDS):
        risk = expit(X @ coef + offset)
        hessian = (X.T * (risk * (1 - risk))) @ X
        step = prior.update(hessian, X.T @ (y - risk) + hessian @ coef) - coef
        metric = hessian + np.diag(loose)
        if step @ metric @ step < SETTLED**2:
            return coef + step
        if step @ metric @ last < -0.5 * (last @ metric @ last):
            pace /= 2
        coef, last = coef + pace * step / max(1, np.abs(X @ step).mean()), step
    return coef


class _Prior:
    """coef = slope * direction + independent noise. A direction gives equal weights to a subset of the base models."""

    def __init__(self, terms: Terms, disagreement: float) -> None:
        groups = [LEVEL, WEIGHT, *[DEMOGRAPHIC][: terms.demographic], *[LOCAL] * terms.local]
        widths = [1, terms.models, *[terms.demographic][: terms.demographic], *[1] * terms.local]
        self.variances = np.repeat(list(itertools.product(*groups)), widths, axis=1) ** 2
        self.variances[:, 0] += disagreement
        self.variances[:, 1 : 1 + terms.models] /= terms.models**2
        self.slope_variances = np.array(list(SLOPE)) ** 2
        shares, subset_chances = _subsets(terms.models)
        self.directions = np.pad(shares, ((0, 0), (1, terms.demographic + terms.local)))
        chances = np.prod(list(itertools.product(*(group.values() for group in groups))), axis=1)
        self.log_chances = np.log(chances[:, None, None] * subset_chances[:, None] * list(SLOPE.values()))

    def update(self, hessian: np.ndarray, linear: np.ndarray) -> np.ndarray:
        """The posterior mean under the log-likelihood `linear @ coef - coef @ hessian @ coef / 2`."""
        # Integrate out the noise, once for each set of variances...
        widened = np.eye(len(linear)) + hessian * self.variances[:, None, :]
        solved = np.linalg.solve(widened, np.column_stack([linear, hessian @ self.directions.T])[None])
        pull, bend = solved[:, :, 0], solved[:, :, 1:]
        evidence = ((self.variances * pull) @ linear - np.linalg.slogdet(widened)[1]) / 2
        # ...and then the slope. The axes are variances, direction and slope variance.
        along = (pull @ self.directions.T)[:, :, None]
        curvature = np.einsum("vcd,dc->vd", bend, self.directions)[:, :, None]
        change = self.slope_variances * (along - curvature) / (1 + self.slope_variances * curvature)
        gain = along - curvature / 2 + (change * (along - curvature) - np.log1p(self.slope_variances * curvature)) / 2
        posterior = softmax(self.log_chances + evidence[:, None, None] + gain)
        slopes = (posterior * (1 + change)).sum(axis=2)
        noise = posterior.sum(axis=(1, 2))[:, None] * pull - np.einsum("vcd,vd->vc", bend, slopes)
        return slopes.sum(axis=0) @ self.directions + (self.variances * noise).sum(axis=0)


def _subsets(models: int) -> tuple[np.ndarray, np.ndarray]:
    """Equal weights on each subset, the whole set first, and their chances. Smaller subsets are less likely.

    Up to six models every subset is listed; beyond, those that leave out one model or keep only one.
    """
    sizes = [size for size in range(models - 1, 0, -1) if math.comb(models, size) <= max(models, MOST_SUBSETS)]
    shares, chances = [np.full(models, 1 / models)], [ALL_SUIT]
    for rank, size in enumerate(sizes, 1):
        for subset in itertools.combinations(range(models), size):
            shares.append(np.bincount(subset, minlength=models) / size)
            chances.append((1 - ALL_SUIT) / 2**rank / math.comb(models, size))
    return np.array(shares), np.array(chances)
