"""Discrimination, accuracy and calibration of risks for one binary outcome."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit

from omopstack.models.logistic import fit_logistic

Floats = NDArray[np.float64]
Z95 = 1.959963984540054
FLOOR = 1e-15


class Ranking:
    """How a score orders cases among non-cases. One sort serves the AUC, its variance and the AUPRC."""

    def __init__(self, y: ArrayLike, score: ArrayLike) -> None:
        is_case, score = np.asarray(y, bool), np.asarray(score, np.float64)
        self.cases, self.others = score[is_case], score[~is_case]
        if not len(self.cases) or not len(self.others):
            raise ValueError("An AUC needs at least one case and one non-case.")
        self._order = np.argsort(self.others)
        ranked = self.others[self._order]
        self._below = np.searchsorted(ranked, self.cases, "left")
        self._up_to = np.searchsorted(ranked, self.cases, "right")

    @cached_property
    def placements(self) -> tuple[Floats, Floats]:
        """DeLong's components: the share of the other class that each case, and each non-case, is ranked right against."""
        m, n = len(self.cases), len(self.others)
        passed = np.cumsum(np.bincount(np.r_[self._below, self._up_to], minlength=n + 1))[:n]
        of_others = np.empty(n)
        of_others[self._order] = 1 - passed / (2 * m)
        return (self._below + self._up_to) / (2 * n), of_others

    @property
    def auc(self) -> float:
        return float((self._below + self._up_to).sum() / (2 * len(self.cases) * len(self.others)))

    @property
    def variance(self) -> float:
        return delong_variance(*self.placements)

    @property
    def interval(self) -> tuple[float, float]:
        reach = Z95 * self.variance**0.5
        return max(self.auc - reach, 0.0), min(self.auc + reach, 1.0)

    @property
    def average_precision(self) -> float:
        cases_above = len(self.cases) - np.searchsorted(np.sort(self.cases), self.cases, "left")
        return float(np.mean(cases_above / (cases_above + len(self.others) - self._below)))


def delong_variance(of_cases: Floats, of_others: Floats) -> float:
    """The variance of an AUC from its placements, or of a difference of AUCs from the difference of theirs."""
    return float(sum(part.var(ddof=1) / len(part) for part in (of_cases, of_others) if len(part) > 1))


def auc_variance(y: ArrayLike, score: ArrayLike) -> tuple[float, float]:
    ranking = Ranking(y, score)
    return ranking.auc, ranking.variance


def auc_interval(y: ArrayLike, score: ArrayLike) -> tuple[float, float, float]:
    """The AUC and its 95% DeLong interval."""
    ranking = Ranking(y, score)
    return ranking.auc, *ranking.interval


@dataclass(frozen=True)
class Metrics:
    """`auprc` is average precision. The calibration slope is None where all risks are equal."""

    auc: float
    auc_low: float
    auc_high: float
    auprc: float
    brier: float
    log_loss: float
    calibration_intercept: float | None
    calibration_slope: float | None


def measure(y: ArrayLike, risk: ArrayLike, ranking: Ranking | None = None) -> Metrics:
    y, risk = np.asarray(y, np.float64), np.asarray(risk, np.float64)
    ranking = ranking or Ranking(y, risk)
    bounded = np.clip(risk, FLOOR, 1 - FLOOR)
    return Metrics(
        ranking.auc,
        *ranking.interval,
        ranking.average_precision,
        float(np.mean((risk - y) ** 2)),
        float(-np.mean(np.log(np.where(y, bounded, 1 - bounded)))),
        *calibration(y, logit(bounded)),
    )


def calibration(y: Floats, log_odds: Floats) -> tuple[float | None, float | None]:
    """The intercept of a logistic model with `log_odds` as its offset, and the slope of one with it as a predictor."""
    ones = np.ones((len(y), 1))
    level = fit_logistic(ones, y, offset=log_odds)
    intercept = float(level.coef[0]) if level.converged else None
    if np.ptp(log_odds) < 1e-9:
        return intercept, None
    line = fit_logistic(np.column_stack([ones, log_odds - log_odds.mean()]), y)
    return intercept, float(line.coef[1]) if line.converged else None
