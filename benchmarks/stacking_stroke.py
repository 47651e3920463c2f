"""Stacking on the International Stroke Trial, with its five largest countries as sites.

python -m benchmarks.stacking_stroke
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
import polars.selectors as cs
from threadpoolctl import threadpool_limits

from benchmarks.common import SHARED
from benchmarks.stacking_scores import Site, Task, print_curves
from omopstack.models.lasso import Design

OUTCOMES = ("y_death_14d", "y_death_6m", "y_dead_or_dependent_6m")
BUDGETS = (0, 50, 100, 200, 400)
REPEATS = 10


def tasks(outcomes: tuple[str, ...] = OUTCOMES) -> Iterator[Task]:
    trial = pl.read_parquet(SHARED / "data/multisite/ist.parquet")
    predictors = trial.drop("row_id", "site", "hospital", cs.starts_with("y_"))
    X = predictors.to_dummies(cs.string()).fill_null(0).to_numpy().astype(float)
    countries = trial["site"].value_counts(sort=True)["site"][:5]
    age, sex = trial["age"].to_numpy().astype(float), 1.0 - trial["male"].to_numpy()
    for outcome in outcomes:
        y = trial[outcome].to_numpy().astype(float)
        masks = [(trial["site"] == country).to_numpy() & ~np.isnan(y) for country in countries]
        sites = [Site(Design(X[mask]), y[mask], age[mask], sex[mask]) for mask in masks]
        yield from (Task.of(site, site.y, sites) for site in sites)


def main() -> None:
    rng = np.random.default_rng(0)
    scores = pl.DataFrame(
        [row for task in tasks() for _ in range(REPEATS) for row in task.curve(rng.permutation(len(task.y)), BUDGETS)]
    )
    print_curves(scores, "auc", "Mean AUC by number of labels")
    print_curves(scores, "log_loss", "Mean log loss by number of labels")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
