"""Random-effects summaries over sites."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.special import expit, logit, stdtrit

from omopstack.reporting.estimates import Z95
from omopstack.reporting.verdicts import Verdicts, grouped

SMALLEST_ERROR = 0.0001
"""An interval of no width only says that it is narrower than the rounding."""


@dataclass(frozen=True)
class Pooled:
    """`new_low` and `new_high` bound the true value at a further site; they need three sites."""

    sites: int
    estimate: float
    low: float
    high: float
    i_squared: float
    new_low: float | None
    new_high: float | None


def pool(estimates: ArrayLike, errors: ArrayLike) -> Pooled:
    """Paule and Mandel's variance between two or more sites, with 95% intervals by truncated Knapp-Hartung."""
    values, variances = np.asarray(estimates, float), np.asarray(errors, float) ** 2
    freedom = len(values) - 1
    between = 0.0
    # Newton's steps climb to the root from below, since the weighted sum of squares is convex and falling.
    for _ in range(200):
        weights = 1 / (variances + between)
        mean = float(weights @ values / weights.sum())
        squares = (values - mean) ** 2
        if (excess := weights @ squares - freedom) < 1e-10:
            break
        between += excess / (weights**2 @ squares)
    t, variance = stdtrit(freedom, 0.975), 1 / weights.sum()
    reach, further = float(t * variance**0.5), float(t * (variance + between) ** 0.5)
    precision = 1 / variances
    typical = freedom * precision.sum() / (precision.sum() ** 2 - precision @ precision)
    new = (mean - further, mean + further) if freedom > 1 else (None, None)
    return Pooled(len(values), mean, mean - reach, mean + reach, float(between / (between + typical)), *new)


def _errors(frame: pl.DataFrame, estimate: str) -> np.ndarray:
    """From the longer arm of each interval, since the other may have been cut off at 0 or 1."""
    arm = pl.max_horizontal(pl.col("auc_high") - pl.col(estimate), pl.col(estimate) - pl.col("auc_low"))
    return frame.select((arm / Z95).clip(SMALLEST_ERROR)).to_series().to_numpy()


def pool_aucs(frame: pl.DataFrame) -> Pooled:
    """On the log-odds scale, where AUCs of different sites are closer to normal."""
    aucs = frame["auc"].clip(0.001, 0.999).to_numpy()
    pooled = pool(logit(aucs), _errors(frame, "auc") / (aucs * (1 - aucs)))
    ends = ("estimate", "low", "high", "new_low", "new_high")
    back: dict[str, Any] = {name: float(expit(value)) for name in ends if (value := getattr(pooled, name)) is not None}
    return replace(pooled, **back)


@dataclass(frozen=True)
class OverSites:
    """One outcome: the focus method's AUC, and other methods' paired differences from it."""

    outcome: str
    auc: Pooled
    differences: dict[str, Pooled]


def largest_figures(verdicts: Verdicts) -> pl.DataFrame:
    """The focus method at each task's largest budget."""
    figures = verdicts.figures.filter(method=verdicts.results.focus)
    return figures.filter(pl.col("labels") == pl.col("labels").max().over("database", "outcome"))


def over_sites(verdicts: Verdicts, rivals: list[str]) -> list[OverSites]:
    """For the outcomes with a figure at two or more sites."""
    figures = largest_figures(verdicts).drop_nulls(["auc_low", "auc_high"]).partition_by("outcome", as_dict=True)
    pairs = verdicts.at_largest.filter(pl.col("method").is_in(rivals)).drop_nulls(["auc_low", "auc_high"])
    differences = grouped(pairs.with_columns(error=_errors(pairs, "auc_difference")), "outcome", "method")
    return [
        OverSites(
            outcome,
            pool_aucs(figures[outcome,]),
            {
                rival: pool([row["auc_difference"] for row in rows], [row["error"] for row in rows])
                for rival in rivals
                if len(rows := differences.get((outcome, rival), [])) > 1
            },
        )
        for outcome in verdicts.results.outcomes
        if len(figures.get((outcome,), [])) > 1
    ]
