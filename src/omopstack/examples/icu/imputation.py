"""Multiple imputation by chained equations, and Rubin's rules."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.stats import t as student

from omopstack.models.joint.cells import Floats, Outcomes

SWEEPS = 5
DONORS = 5
RIDGE = 1e-3


def impute_split(
    development: Floats, outcomes: Outcomes, held_out: Floats, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """One imputation of both sets of predictors, where NaN is missing.

    Development rows are imputed with their outcomes. Held-out rows are imputed as new patients would be: by models of
    the predictors alone, learnt from the development rows.
    """
    rows, width = development.shape
    filled = _chained(np.hstack([development, outcomes]), rows, random)[:, :width]
    return filled, _chained(np.vstack([development, held_out]), rows, random)[rows:]


def _chained(values: Floats, learning: int, random: np.random.Generator) -> Floats:
    """Predictive mean matching. Only the first `learning` rows fit the models and give their values."""
    missing = np.isnan(values)
    mean, spread = np.nanmean(values[:learning], axis=0), np.nanstd(values[:learning], axis=0)
    spread[spread == 0] = 1
    filled = values.copy()
    table = np.vstack([np.where(missing, 0, (values - mean) / spread).T, np.ones(len(values))])
    gram = table[:, :learning] @ table[:, :learning].T
    for column in np.tile(np.flatnonzero(missing.any(axis=0)), SWEEPS):
        gaps, donors = np.flatnonzero(missing[:, column]), np.flatnonzero(~missing[:learning, column])
        unknown = table[:, gaps[gaps < learning]]
        fitted, drawn = _regression(gram - unknown @ unknown.T, column, len(donors), random)
        chosen = donors[_match((fitted @ table)[donors], drawn @ table[:, gaps], random)]
        filled[gaps, column], table[column, gaps] = values[chosen, column], table[column, chosen]
        gram[column] = gram[:, column] = table[:, :learning] @ table[column, :learning]
    return filled


def _regression(gram: Floats, column: int, rows: int, random: np.random.Generator) -> Floats:
    """Least squares of one column on the others, and a draw from its posterior. Both are zero at `column`."""
    others = np.arange(len(gram)) != column
    covariance = np.linalg.inv(gram[np.ix_(others, others)] + RIDGE * np.eye(len(gram) - 1))
    coef = covariance @ gram[others, column]
    variance = max(gram[column, column] - coef @ gram[others, column], 0) / random.chisquare(max(rows - len(coef), 1))
    result = np.zeros((2, len(gram)))
    result[:, others] = coef, coef + variance**0.5 * np.linalg.cholesky(covariance) @ random.standard_normal(len(coef))
    return result


def _match(offered: Floats, wanted: Floats, random: np.random.Generator) -> NDArray[np.intp]:
    """For each wanted prediction, one of the few donors that rank next to it."""
    order = np.argsort(offered)
    first = np.clip(np.searchsorted(offered[order], wanted) - DONORS // 2, 0, len(order) - DONORS)
    return order[first + random.integers(DONORS, size=len(wanted))]


def pool(estimates: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Rubin's rules on the columns `estimate` and `se`, with a 95% interval. Null if any imputation has no estimate."""
    estimate, count = pl.col("estimate"), pl.len()
    whole = estimate.null_count() == 0
    pooled = estimates.group_by(keys, maintain_order=True).agg(
        mean=pl.when(whole).then(estimate.mean()),
        sd_between=pl.when(whole).then(estimate.std()),
        se_within=pl.when(whole).then((pl.col("se") ** 2).mean().sqrt()),
        imputations=count,
    )
    added = (1 + 1 / pl.col("imputations")) * pl.col("sd_between") ** 2
    total = pl.col("se_within") ** 2 + added
    freedom = pooled.select(((pl.col("imputations") - 1) * (total / added) ** 2).fill_nan(1e9).clip(1, 1e9))
    reach = total.sqrt() * pl.Series(student.ppf(0.975, freedom.to_series().to_numpy()))
    return pooled.with_columns(se=total.sqrt(), low=pl.col("mean") - reach, high=pl.col("mean") + reach)
