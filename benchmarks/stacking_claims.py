"""Stacking on claims-like matrices: five sites of 100,000 people, each held out in turn, and five outcomes.

python -m benchmarks.stacking_claims [WORLD ...]
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

from benchmarks.common import claims_matrix, print_table
from benchmarks.stacking_scores import Site, Task, auc, calibration_intercept, log_loss, print_curves
from omopstack.models.lasso import Design
from omopstack.models.logistic import fit_logistic

PEOPLE = 100_000
BUDGETS = (0, 100, 500, 2000, 10_000, 20_000, 50_000)
POOL, SCORED = np.split(np.arange(PEOPLE), [max(BUDGETS)])
RARE_REPEATS = 4


def tasks(world: int) -> Iterator[Task]:
    made = [claims_matrix.make_site(PEOPLE, number, world) for number in range(len(claims_matrix.SITES))]
    designs = [Design(data.X) for data in made]
    for outcome in range(len(claims_matrix.OUTCOME_RATES)):
        sites = [Site(X, data.y[:, outcome], data.age, data.sex) for X, data in zip(designs, made, strict=True)]
        yield from (Task.of(site, data.risk[:, outcome], sites) for site, data in zip(sites, made, strict=True))


def first_events(task: Task, count: int) -> np.ndarray | None:
    """The rows of the pool up to its `count`th event, if it has so many."""
    events = np.flatnonzero(task.y[POOL])
    return POOL[: events[count - 1] + 1] if len(events) >= count else None


def rarer_site(task: Task, rng: np.random.Generator) -> Iterator[dict[str, float]]:
    """Absolute calibration intercepts after 20 events, once the site's log-odds are lowered to a third of its rate."""
    log_odds = logit(task.truth)
    truth = expit(log_odds + fit_logistic(np.ones((PEOPLE, 1)), task.truth / 3, offset=log_odds).coef[0])
    for _ in range(RARE_REPEATS):
        rare = replace(task, y=rng.random(PEOPLE) < truth, truth=truth)
        if (sample := first_events(rare, 20)) is not None:
            yield {
                method: abs(calibration_intercept(rare.risk(method, sample, SCORED), truth[SCORED]))
                for method in ("fusion_logit", "adaptive")
            }


def broken_model(task: Task, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    """AUCs at 200 events with one base model shuffled or reversed, and with that model left out."""
    if (sample := first_events(task, 200)) is None:
        return
    broken = rng.integers(len(task.others))
    good, bad = np.delete(task.patients.logits, broken, axis=1), task.patients.logits[:, broken]

    def score(method: str, *extra: np.ndarray) -> float:
        patients = replace(task.patients, logits=np.column_stack([good, *extra]))
        return auc(replace(task, patients=patients).risk(method, sample, SCORED), task.truth[SCORED])

    without = score("adaptive")
    for case, column in (("noise", rng.permutation(bad)), ("reversed", 2 * bad.mean() - bad)):
        found = {method: score(method, column) for method in ("fusion_logit", "adaptive")}
        yield {"case": case, **found, "adaptive without it": without}


def margins(scores: pl.DataFrame) -> pl.DataFrame:
    """By how much `adaptive` beats its closest rival, each rival compared on the tasks that it could be fitted to."""
    ours = scores.filter(method="adaptive").select("world", "task", "labels", "auc", "log_loss")
    pairs = scores.filter(pl.col("method") != "adaptive").drop_nulls().join(ours, on=["world", "task", "labels"])
    gains = pairs.group_by("world", "labels", "method").agg(
        auc=(pl.col("auc_right") - pl.col("auc")).mean(), loss=(pl.col("log_loss") - pl.col("log_loss_right")).mean()
    )
    closest = gains.group_by("world", "labels").agg(
        pl.col("auc").min().alias("AUC higher by"),
        pl.col("method").sort_by("auc", "method").first().alias("than"),
        pl.col("loss").min().alias("log loss lower by"),
        pl.col("method").sort_by("loss", "method").first().alias("than that of"),
    )
    return closest.sort("world", "labels")


def main(worlds: list[int]) -> None:
    curves, rare, broken = [], [], []
    for world in worlds:
        rng = np.random.default_rng(world)
        for number, task in enumerate(tasks(world)):
            constant = log_loss(np.full(len(SCORED), task.truth[SCORED].mean()), task.truth[SCORED])
            place = {"world": world, "task": number}
            curves += [place | row | {"constant": constant} for row in task.curve(np.arange(PEOPLE), BUDGETS)]
            rare += [place | row for row in rarer_site(task, rng)]
            broken += [place | row for row in broken_model(task, rng)]

    scores = pl.DataFrame(curves).with_columns(pl.col("log_loss") / pl.col("constant"))
    print_curves(scores, "auc", "Mean AUC by number of labels, where the method could be fitted")
    print_curves(scores, "log_loss", "Mean log loss, as a share of a constant risk's")
    fitted = scores.with_columns(fitted=pl.col("auc").is_not_null())
    print_curves(fitted.filter(pl.col("method").is_in(["custom", "logistic"])), "fitted", "Share of tasks fitted")
    for world in worlds:
        chosen = pl.col("method").is_in(["adaptive", "fusion_logit", "logistic", "custom"])
        print_curves(scores.filter(chosen, world=world), "auc", f"Mean AUC in world {world}")
    print_table("`adaptive` against the best other method", margins(scores))

    intercepts = pl.DataFrame(rare).drop("task").group_by("world", maintain_order=True).mean()
    removed = 1 - pl.col("adaptive") / pl.col("fusion_logit")
    print_table("Mean absolute calibration intercept at a rarer site", intercepts.with_columns(removed=removed))
    loss = pl.col("adaptive without it") - pl.col("adaptive")
    by_case = pl.DataFrame(broken).drop("task").group_by("world", "case", maintain_order=True)
    summary = by_case.agg(pl.all().mean(), loss.mean().alias("mean loss"), loss.max().alias("largest loss"))
    print_table("Mean AUC with one broken base model", summary)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", type=int, default=[0, 1, 2, 41])
    with threadpool_limits(1):
        main(parser.parse_args().worlds)
