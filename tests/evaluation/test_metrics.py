import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from omopstack.evaluation.holdout import Split
from omopstack.evaluation.metrics import Scores
from omopstack.sampling import folds_of


def draw(seed, decimals, people=300):
    chance = np.random.default_rng(seed)
    risk = np.clip(chance.beta(2, 5, people).round(decimals), 0.01, 0.99)
    return chance.random(people) < risk, risk


@given(st.integers(0, 10**6), st.integers(1, 6), st.sampled_from([1.0, 0.8, 1.25]))
def test_figures_agree_with_scikit_learn_ties_and_weights_included(seed, decimals, weight):
    y, risk = draw(seed, decimals)
    ours, weights = Scores(y, risk, weight).metrics(), np.where(y, weight, 1)
    for name, theirs in {
        "auc": metrics.roc_auc_score,
        "auprc": metrics.average_precision_score,
        "brier": metrics.brier_score_loss,
        "log_loss": metrics.log_loss,
    }.items():
        assert ours[name] == pytest.approx(theirs(y, risk, sample_weight=weights))
    line = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10).fit(logit(risk)[:, None], y)
    assert ours["calibration_slope"] == pytest.approx(line.coef_.item(), rel=1e-5)
    level = brentq(lambda shift: weights @ (expit(logit(risk) + shift) - y), -10, 10)
    assert ours["calibration_intercept"] == pytest.approx(level, abs=1e-6)


@given(st.integers(0, 10**6), st.integers(1, 3))
def test_paired_intervals_are_delongs(seed, decimals):
    y, first = draw(seed, decimals, 80)
    second = (first + draw(seed + 1, decimals, 80)[1]) / 2
    wins = [(np.sign(risk[y][:, None] - risk[~y]) + 1) / 2 for risk in (first, second)]
    covariance = sum(np.cov([win.mean(axis) for win in wins]) / wins[0].shape[1 - axis] for axis in (0, 1))
    found = Scores(y, first).less(Scores(y, second))
    assert found["auc_difference"] == pytest.approx(wins[0].mean() - wins[1].mean())
    assert found["auc_high"] - found["auc_difference"] == pytest.approx(
        1.959964 * np.sqrt([1, -1] @ covariance @ [1, -1])
    )
    losses = np.log(np.where(y, second, 1 - second) / np.where(y, first, 1 - first))
    assert found["log_loss_low"] == pytest.approx(losses.mean() - 1.959964 * losses.std() / np.sqrt(80))


@pytest.mark.parametrize("dataset", ["edge", "gibleed", "synthea27nj"])
@pytest.mark.parametrize("part", ["Test", "Train"])
def test_figures_agree_with_plp(shared, dataset, part):
    folder = shared / "reference/plp" / dataset / "plp"
    rows = pl.read_parquet(folder / "predictions.parquet").filter(evaluation_type=part)
    plp = dict(pl.read_csv(folder / "evaluation.csv").filter(evaluation=part).select("metric", "value").rows())
    ours = Scores(rows["outcome_count"].to_numpy() > 0, rows["value"].to_numpy()).metrics()
    names = {"auc": "AUROC", "auc_low": "95% lower AUROC", "auc_high": "95% upper AUROC", "brier": "brier score"}
    for name, theirs in (names | {"calibration_slope": "weak calibration gradient"}).items():
        assert ours[name] == pytest.approx(plp[theirs], rel=1e-5), name


def test_risks_of_zero_and_one_give_finite_figures():
    figures = Scores([1, 0, 1, 0, 0], [0.0, 1.0, 0.9, 0.0, 0.2]).metrics()
    assert all(np.isfinite(value) for value in figures.values())


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=8, max_size=60), st.integers(0, 100), st.randoms())
def test_samples_are_nested_by_person_and_ignore_row_order(ids, seed, chance):
    people = np.array(ids + ids[::2])
    count = len(set(ids))
    budgets = [1, count // 2, 3 * count // 4, 3 * count // 4 + 1]
    split = Split.draw(people, budgets, seed, 1)
    samples = {budget: set(people[rows]) for budget, rows in split.samples.items()}
    assert budgets[-1] not in samples
    assert all(len(sample) == budget and sample <= set(people[split.largest]) for budget, sample in samples.items())
    assert set(people[split.test]) == set(ids) - set(people[split.largest])

    shuffled = np.array(chance.sample(people.tolist(), len(people)))
    assert {b: set(shuffled[rows]) for b, rows in Split.draw(shuffled, budgets, seed, 1).samples.items()} == samples
    assert (
        len(set(zip(np.r_[people, shuffled], np.r_[folds_of(people, seed), folds_of(shuffled, seed)], strict=True)))
        == count
    )


def test_each_repeat_and_seed_draws_other_people():
    people = np.arange(10_000)
    samples = [set(Split.draw(people, [1000], seed, repeat).largest) for seed, repeat in ((1, 1), (1, 2), (2, 1))]
    assert all(60 < len(samples[0] & other) < 140 for other in samples[1:])
