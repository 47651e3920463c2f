"""The study's answers: per task, per budget, and where a local model overtakes a stack."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

import polars as pl

from omopstack.reporting.estimates import MEASURES, middle_count, over_repeats, paired
from omopstack.reporting.results import TASK, Results

Row = dict[str, Any]
CROSSOVER = {
    **dict.fromkeys((*TASK, "stack", "status"), pl.String),
    **dict.fromkeys(("labels", "label_events"), pl.Int64),
    **dict.fromkeys(("auc_difference", "auc_low", "auc_high"), pl.Float64),
    **dict.fromkeys(("largest_labels", "largest_label_events"), pl.Int64),
}


def grouped(frame: pl.DataFrame, *key: str) -> dict[tuple, list[Row]]:
    groups: dict[tuple, list[Row]] = {}
    for row in frame.iter_rows(named=True):
        groups.setdefault(tuple(row[name] for name in key), []).append(row)
    return groups


@dataclass(frozen=True)
class Answer:
    """One task. `figure` is the focus method's at the largest budget with one; without any, `status` says why."""

    database: str
    outcome: str
    figure: Row | None
    status: str | None
    without_labels: Row | None
    rivals: list[Row]
    crossover: Row | None

    @property
    def better(self) -> list[Row]:
        clear = (rival for rival in self.rivals if rival["auc_verdict"] > 0)
        return sorted(clear, key=lambda rival: -rival["auc_difference"])


class Verdicts:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.figures = over_repeats(results.performance, [*TASK, "method", "labels"])
        self.pairs = paired(results)
        self.against_focus = self.pairs.filter(reference=results.focus)

    @cached_property
    def _tried(self) -> pl.DataFrame:
        """The budgets that fit each task, the largest first."""
        return (
            self.results.performance.filter(pl.col("labels") > 0, pl.col("status") != "budget_too_large")
            .group_by(*TASK, "labels")
            .agg(middle_count("label_events"))
            .sort("labels", descending=True)
        )

    @cached_property
    def crossover(self) -> pl.DataFrame:
        """`custom` overtakes a stack at the smallest budget from which it is clearly better at every budget tried.

        Budgets are tested from the largest down until one is not clear, so their number needs no allowance.
        """
        tried = grouped(self._tried, *TASK)
        pairs = grouped(self.pairs.filter(method="custom"), *TASK, "reference")
        scored = set(self.figures.select(*TASK, "method").iter_rows())
        rows = []
        for task in sorted(self.results.tasks):
            budgets = tried.get(task, [])
            for stack in sorted(self.results.stacks):
                at = {pair["labels"]: pair for pair in pairs.get((*task, stack), [])}
                clear = {labels for labels, pair in at.items() if pair["auc_verdict"] > 0}
                ahead = list(takewhile(clear.__contains__, (budget["labels"] for budget in budgets)))
                row: Row = {"database": task[0], "outcome": task[1], "stack": stack}
                if budgets:
                    row |= {f"largest_{name}": budgets[0][name] for name in ("labels", "label_events")}
                if ahead:
                    row |= at[ahead[-1]] | budgets[len(ahead) - 1] | {"status": "overtakes"}
                elif at:
                    row |= at[max(at)] | {"status": "not_within_range", "labels": None}
                else:
                    row["status"] = "no_custom_figure" if (*task, stack) in scored else "no_stack_figure"
                rows.append(row)
        return pl.from_dicts(rows, schema=CROSSOVER).with_columns(pl.selectors.float().round(4) + 0.0)

    @cached_property
    def answers(self) -> list[Answer]:
        results, focus = self.results, self.results.focus
        figures = grouped(self.figures.sort("labels"), *TASK, "method")
        rivals = grouped(self.at_largest, *TASK)
        crossover = grouped(self.crossover.filter(stack=focus), *TASK)
        attempts = results.performance.filter(pl.col("method") == focus if focus in results.methods else pl.lit(True))
        attempts = attempts.sort(pl.col("status") != "budget_too_large", "labels", maintain_order=True)
        statuses = {(database, outcome): status for database, outcome, status in attempts[[*TASK, "status"]].rows()}
        nothing = [None]
        return [
            Answer(
                *task,
                figure=figures.get((*task, focus), nothing)[-1],
                status=statuses.get(task),
                without_labels=figures.get((*task, "fusion_logit"), nothing)[-1],
                rivals=rivals.get(task, []),
                crossover=crossover.get(task, nothing)[0],
            )
            for task in results.tasks
        ]

    @cached_property
    def at_largest(self) -> pl.DataFrame:
        """The other methods less the focus method, at the largest budget where each task compares them."""
        return self.against_focus.filter(pl.col("labels") == pl.col("labels").max().over(TASK))

    @cached_property
    def head_to_head(self) -> pl.DataFrame:
        """Per budget, each method beside the focus method, on the tasks and repeats where both have a figure."""
        results, key = self.results, [*TASK, "labels", "repeat"]
        figures = results.at_budgets.select(*key, "method", *MEASURES)
        means = [*MEASURES, *(f"{measure}_focus" for measure in MEASURES)]
        tallies = self.against_focus.group_by("labels", "method").agg(
            (pl.col(f"{measure}_verdict") == sign).sum().alias(f"{measure}_{word}")
            for measure in MEASURES
            for sign, word in ((1, "better"), (-1, "worse"))
        )
        return (
            figures.filter(pl.col("method") != results.focus)
            .join(figures.filter(method=results.focus).drop("method"), on=key, suffix="_focus", maintain_order="left")
            .group_by(*TASK, "labels", "method", maintain_order=True)
            .agg(pl.col(means).mean())
            .group_by("labels", "method")
            .agg(pl.col(means).mean(), tasks=pl.len())
            .with_columns(left_out=len(results.tasks) - pl.col("tasks"))
            .join(tallies, on=["labels", "method"], how="left")
            .sort("labels", pl.col("method").replace_strict(results.methods, range(len(results.methods)), default=None))
        )

    def shared_means(self, labels: int, methods: Sequence[str]) -> tuple[int, dict[str, float]]:
        """How many tasks have a figure for all of `methods` at a budget, and each method's mean AUC over them."""
        shared = (
            self.results.at_budgets.filter(pl.col("labels") == labels, pl.col("method").is_in(methods))
            .filter(pl.len().over(*TASK, "repeat") == len(methods))
            .group_by(*TASK, "method", maintain_order=True)
            .agg(pl.col("auc").mean())
        )
        means = dict(shared.group_by("method").agg(pl.col("auc").mean()).rows())
        return len(shared) // max(len(methods), 1), {name: means[name] for name in methods if name in means}
