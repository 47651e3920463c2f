"""Stacking on small dense tables, with sources that go wrong in different ways.

python -m benchmarks.stacking_dense
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import expit
from threadpoolctl import threadpool_limits

from benchmarks.common import print_table
from benchmarks.stacking_scores import Site, Task
from omopstack.models.lasso import Design

COLUMNS, SOURCE_PEOPLE, LOCAL_PEOPLE = 30, 2000, 15_000
BUDGETS = (0, 100, 300, 1000, 5000)
METHODS = ("adaptive", "fusion_logit", "logistic", "custom")
REPEATS = 12


def make_site(rng: np.random.Generator, people: int, effects: np.ndarray) -> tuple[Site, np.ndarray]:
    X = rng.normal(size=(people, COLUMNS)) + 0.5 * rng.normal(size=(people, 1))
    risk = expit(X @ effects - 2.2)
    return Site(Design(X), 1.0 * (rng.random(people) < risk), None, None), risk


def tasks(seed: int) -> Iterator[tuple[str, Task]]:
    rng = np.random.default_rng(seed)

    def effects(count: int, size: float) -> np.ndarray:
        return size * rng.choice([-1, 1], COLUMNS) * (rng.permutation(COLUMNS) < count)

    def held_out(own: np.ndarray) -> Task:
        return Task.of(*make_site(rng, LOCAL_PEOPLE, own), sources)

    def spoiled(logits: np.ndarray) -> Task:
        return replace(alike, patients=replace(alike.patients, logits=logits))

    common = effects(10, 0.35)
    sources = [make_site(rng, SOURCE_PEOPLE, common + rng.normal(0, 0.05, COLUMNS))[0] for _ in range(4)]
    alike = held_out(common + rng.normal(0, 0.05, COLUMNS))
    good = alike.patients.logits
    noise = rng.permuted(good, axis=0)
    yield "sites alike", alike
    yield "all sources 3 log-odds too high", spoiled(good + 3)
    yield "all sources 5 times too steep", spoiled(good * 5)
    yield "all sources 5 times too flat", spoiled(good / 5)
    yield "one source 10 times too steep", spoiled(good * [10, 1, 1, 1])
    yield "one source empty", spoiled(np.c_[good[:, :3], np.full(len(good), -2.0)])
    yield "one source reversed", spoiled(good * [-1, 1, 1, 1])
    yield "three sources noise", spoiled(np.c_[good[:, :1], noise[:, 1:]])
    yield "all sources noise", spoiled(noise)
    yield "three strong local effects", held_out(common + effects(3, 1.0))
    yield "one effect absent locally", held_out(common * (np.arange(COLUMNS) != np.abs(common).argmax()))
    yield "unrelated site", held_out(effects(3, 0.8))


def main() -> None:
    scores = pl.DataFrame(
        [
            {"case": case, **row}
            for seed in range(REPEATS)
            for case, task in tasks(seed)
            for row in task.curve(np.arange(LOCAL_PEOPLE), BUDGETS, METHODS)
        ]
    )
    for figure, title in (("auc", "Mean AUC"), ("log_loss", "Mean log loss")):
        table = scores.pivot("labels", index=["case", "method"], values=figure, aggregate_function="mean")
        print_table(f"{title} by number of labels", table)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
