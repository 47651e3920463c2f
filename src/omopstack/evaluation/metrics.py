"""Discrimination, accuracy and calibration of risks for one binary outcome."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import brentq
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
        """DeLong's components: for each case and each non-case, the share of the other class that it ranks right."""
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

    def average_precision(self, case_weight: float = 1.0) -> float:
        cases_above = case_weight * (len(self.cases) - np.searchsorted(np.sort(self.cases), self.cases, "left"))
        return float(np.mean(cases_above / (cases_above + len(self.others) - self._below)))


def delong_variance(of_cases: Floats, of_others: Floats) -> float:
    """The variance of an AUC from its placements, or of a difference of AUCs from the difference of theirs."""
    return float(sum(part.var(ddof=1) / len(part) for part in (of_cases, of_others) if len(part) > 1))


def auc_interval(y: ArrayLike, score: ArrayLike) -> tuple[float, float, float]:
    """The AUC and its 95% DeLong interval."""
    ranking = Ranking(y, score)
    return ranking.auc, *ranking.interval


class Scores:
    """One model's risks for some people, against their outcomes.

    Each case counts `case_weight` times, which gives the figures of a population with another share of cases.
    """

    def __init__(self, y: ArrayLike, risk: ArrayLike, case_weight: float = 1.0) -> None:
        self.y, self.risk, self.case_weight = np.asarray(y, bool), np.asarray(risk, np.float64), case_weight
        self.ranking = Ranking(self.y, self.risk)
        cases = case_weight * len(self.ranking.cases)
        self._case_share = cases / (cases + len(self.ranking.others))

    def _mean(self, of_cases: Floats, of_others: Floats) -> float:
        return float(self._case_share * of_cases.mean() + (1 - self._case_share) * of_others.mean())

    @cached_property
    def _losses(self) -> tuple[Floats, Floats]:
        return -np.log(np.maximum(self.ranking.cases, FLOOR)), -np.log(np.maximum(1 - self.ranking.others, FLOOR))

    def metrics(self) -> dict[str, float | None]:
        """The figures of `performance.csv`. `auprc` is average precision."""
        low, high = self.ranking.interval
        intercept = self.calibration_intercept
        return {
            "auc": self.ranking.auc,
            "auc_low": low,
            "auc_high": high,
            "auprc": self.ranking.average_precision(self.case_weight),
            "brier": self._mean((1 - self.ranking.cases) ** 2, self.ranking.others**2),
            "log_loss": self._mean(*self._losses),
            "calibration_intercept": intercept,
            "calibration_slope": self._calibration_slope(intercept),
        }

    def less(self, other: "Scores") -> dict[str, float | None]:
        """Paired differences from another model on the same people, with 95% intervals."""
        placed = [mine - theirs for mine, theirs in zip(self.ranking.placements, other.ranking.placements, strict=True)]
        cases, others = (mine - theirs for mine, theirs in zip(self._losses, other._losses, strict=True))
        loss = self._mean(cases, others)
        # Between-class variance is part of a mean loss's: the number of cases is itself random.
        loss_variance = self._mean((cases - loss) ** 2, (others - loss) ** 2) / len(self.y)
        found: dict[str, float | None] = {}
        for name, value, variance in (
            ("auc", self.ranking.auc - other.ranking.auc, delong_variance(*placed)),
            ("log_loss", loss, loss_variance),
        ):
            reach = Z95 * variance**0.5
            found |= {f"{name}_difference": value, f"{name}_low": value - reach, f"{name}_high": value + reach}
        return found

    def at_intercept(self, intercept: float) -> "Scores":
        """The same risks, moved by one step in log-odds to have this calibration intercept."""
        moved = self.risk * np.exp(self.calibration_intercept - intercept)
        return Scores(self.y, moved / (moved + (1 - self.risk)), self.case_weight)

    @cached_property
    def calibration_intercept(self) -> float:
        """The intercept of a logistic model with the log-odds as its offset: the shift that makes expected observed."""
        cases, others = (_odds(risk) for risk in (self.ranking.cases, self.ranking.others))

        def excess(shift: float) -> float:
            factor = np.exp(-shift)
            return float(
                np.log(np.sum(others / (factor + others)) / np.sum(self.case_weight * factor / (factor + cases)))
            )

        return float(brentq(excess, -100, 100, xtol=1e-9))

    def _calibration_slope(self, intercept: float) -> float | None:
        """None where it has no finite estimate, as for risks that are all equal."""
        log_odds = np.log(_odds(self.risk))
        if np.ptp(log_odds) < 1e-9:
            return None
        centre = log_odds.mean()
        columns = np.stack([np.ones(len(log_odds)), log_odds - centre]).T
        start = np.array([centre + intercept, 1] if log_odds.std() < 2 else [logit(self.y.mean()), 0])
        line = fit_logistic(columns, self.y, start=start)
        return float(line.coef[1]) if line.converged else None


def _odds(risk: Floats) -> Floats:
    bounded = np.clip(risk, FLOOR, 1 - FLOOR)
    return bounded / (1 - bounded)
