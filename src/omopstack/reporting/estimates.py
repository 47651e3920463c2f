"""Combines repeats, and decides which paired differences are clear."""

from collections.abc import Sequence

import polars as pl
from scipy.special import ndtri, stdtrit

from omopstack.reporting.results import HAS_FIGURE, TASK, Results

Z95 = float(ndtri(0.975))
PAIR = [*TASK, "labels", "method", "reference"]
MEASURES = ("auc", "log_loss")
COUNTS = ("label_events", "test_people", "test_events")


def middle_count(name: str) -> pl.Expr:
    """The median of protected counts, itself one of them. A hidden count ranks between 0 and the shown ones."""
    counts = pl.col(name).drop_nulls()
    ranked = counts.sort_by(pl.when(counts < 0).then(0.5).otherwise(counts))
    return ranked.head((counts.len() + 1) // 2).last()


def _reach(estimate: str, reach: pl.Expr) -> pl.Expr:
    """Repeats score much the same people, so they narrow no interval; the spread between them widens it."""
    return (reach.mean() ** 2 + Z95**2 * pl.col(estimate).var().fill_null(0) / pl.len()).sqrt()


def _interval(estimate: str, low: str, high: str) -> list[pl.Expr]:
    value = pl.col(estimate)
    return [
        value.mean(),
        (value.mean() - _reach(estimate, value - pl.col(low))).alias(low),
        (value.mean() + _reach(estimate, pl.col(high) - value)).alias(high),
    ]


def over_repeats(table: pl.DataFrame, key: Sequence[str]) -> pl.DataFrame:
    """One row for each `key`, from the repeats that have a figure."""
    others = table.select(pl.selectors.float() - pl.selectors.matches("^auc(_low|_high)?$")).columns
    return (
        table.filter(HAS_FIGURE)
        .group_by(key, maintain_order=True)
        .agg(
            *_interval("auc", "auc_low", "auc_high"),
            pl.col(others).mean(),
            *(middle_count(name) for name in COUNTS if name in table.columns),
            repeats=pl.len(),
        )
        .with_columns(pl.col("auc_low", "auc_high").clip(0, 1))
    )


def _both_ways(comparisons: pl.DataFrame) -> pl.DataFrame:
    turned = comparisons.with_columns(
        method="reference",
        reference="method",
        **{
            f"{measure}_{part}": -pl.col(f"{measure}_{source}")
            for measure in MEASURES
            for part, source in (("difference", "difference"), ("low", "high"), ("high", "low"))
        },
    )
    return (
        pl.concat([comparisons, turned])
        .filter(pl.col("method") != pl.col("reference"), pl.col("auc_difference").is_not_null())
        .unique([*PAIR, "repeat"], keep="first", maintain_order=True)
    )


def _rounding_step(measure: str) -> pl.Expr:
    """Sites give AUCs to two, three or four decimals, and log losses to four digits."""
    parts = [pl.col(f"{measure}_{part}") for part in ("difference", "low", "high")]
    if measure == "log_loss":
        return pl.max_horizontal(part.abs() for part in parts) / 1000

    def has_decimals(count: int) -> pl.Expr:
        return pl.all_horizontal((part - part.round(count)).abs() < 1e-9 for part in parts)

    return pl.when(has_decimals(2)).then(0.01).when(has_decimals(3)).then(0.001).otherwise(0.0001)


def _verdict(measure: str) -> pl.Expr:
    """1 where the method is clearly better than the reference, -1 where clearly worse, else 0."""
    gain = pl.col(f"{measure}_difference") * (1 if measure == "auc" else -1)
    step = pl.col(f"{measure}_step")
    error = (pl.col(f"{measure}_high") - pl.col(f"{measure}_low") + step) / (2 * Z95)
    bar = pl.col("critical") * error + step / 2
    better = (gain > bar) & (pl.col("repeats") >= pl.col("reference_repeats"))
    worse = (gain < -bar) & (pl.col("repeats") >= pl.col("method_repeats"))
    return pl.when(better).then(1).when(worse).then(-1).otherwise(0).alias(f"{measure}_verdict")


def paired(results: Results) -> pl.DataFrame:
    """Each method less each reference, over repeats, with 95% intervals and a verdict for each measure.

    A verdict needs more than that interval: Bonferroni's allowance for all methods of the task, Student's t for its
    number of events, room for rounding, and a figure for the winner in every repeat where the loser has one.
    """
    sizes = results.scored.group_by(TASK).agg(
        rivals=(pl.col("method").n_unique() - 1).clip(1),
        freedom=(pl.col("test_events").min().fill_null(0) - 1).clip(1),
    )
    sizes = sizes.with_columns(critical=stdtrit(sizes["freedom"].to_numpy(), 1 - 0.025 / sizes["rivals"].to_numpy()))
    pairs = (
        _both_ways(results.tables["comparisons"])
        .with_columns(_rounding_step(measure).alias(f"{measure}_step") for measure in MEASURES)
        .group_by(PAIR, maintain_order=True)
        .agg(
            *(part for name in MEASURES for part in _interval(f"{name}_difference", f"{name}_low", f"{name}_high")),
            pl.col("^.*_step$").mean(),
            repeats=pl.len(),
        )
        .join(sizes.select(*TASK, "critical"), on=TASK)
    )
    counts = results.at_budgets.group_by(*TASK, "labels", "method").agg(pl.col("repeat").n_unique())
    for role in ("method", "reference"):
        pairs = pairs.join(counts.rename({"method": role, "repeat": f"{role}_repeats"}), on=[*TASK, "labels", role])
    return pairs.with_columns(map(_verdict, MEASURES)).drop("^.*_(step|repeats)$").sort(PAIR)
