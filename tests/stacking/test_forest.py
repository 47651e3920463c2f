import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from omopstack.models.stacking import Patients
from omopstack.models.stacking.forest import BLOCK, LEAF, Grower, mean_risk
from tests.stacking.sites import auc_on, fit, scored


@pytest.mark.parametrize("seed", range(5))
def test_a_tree_that_tries_every_input_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    X, new = rng.integers(0, 200, (1500, 3)) / 8, rng.integers(0, 400, (2 * BLOCK + 5, 3)) / 16
    y = 1.0 * (rng.random(1500) < expit(X[:, 0] / 10 - X[:, 1] / 10))
    counts = rng.poisson(1, 1500)
    expected = DecisionTreeClassifier(min_samples_leaf=30).fit(X, y, sample_weight=counts)
    tree = Grower(X.T, y, 30, tried=3).grow(counts, rng)
    assert len(tree.inputs) == expected.tree_.node_count > 20
    assert mean_risk([tree], new.T) == pytest.approx(expected.predict_proba(new)[:, 1])


def test_the_forest_differs_from_scikit_learns_no_more_than_two_of_those_differ():
    patients, truth, draw = scored(0, 3000, level=-2)
    y, risks = draw[:1000] < expit(truth[:1000]), expit(patients.logits)
    first, second = (
        RandomForestClassifier(200, min_samples_leaf=20, random_state=seed).fit(risks[:1000], y).predict_proba(risks)
        for seed in (0, 1)
    )
    ours = fit("random_forest", patients.take(slice(1000)), y, trees=200).risk(patients)
    assert np.abs(ours - first[:, 1]).mean() < 1.3 * np.abs(second - first).mean()


@given(st.integers(1, 120), st.integers(1, 25), st.integers(0, 1000))
def test_every_leaf_holds_enough_people_and_gives_their_event_rate(rows, least, seed):
    rng = np.random.default_rng(seed)
    table, y = 1.0 * rng.integers(0, 9, (3, rows)), 1.0 * rng.integers(0, 2, rows)
    tree = Grower(table, y, least, tried=1).grow(np.ones(rows, int), rng)
    numbered = tree._replace(values=np.where(tree.inputs == LEAF, np.arange(len(tree.inputs)), tree.values))
    leaves = mean_risk([numbered], table).astype(int)
    for leaf in np.flatnonzero(tree.inputs == LEAF):
        assert (leaves == leaf).sum() >= min(least, rows)
        assert tree.values[leaf] == pytest.approx(y[leaves == leaf].mean())


def test_neighbouring_floats_are_split_apart():
    table = np.array([[np.nextafter(1, 0), 1.0]])
    tree = Grower(table, np.array([0.0, 1.0]), 1, tried=1).grow(np.ones(2, int), np.random.default_rng(0))
    assert mean_risk([tree], table).tolist() == [0, 1]


def test_only_the_second_forest_sees_age_and_sex():
    patients, _, _ = scored(0, 2000)
    y = (patients.age > 50) & (patients.sex == 1)
    sample, rest = patients.take(slice(1000)), patients.take(slice(1000, None))
    assert auc_on(fit("random_forest", sample, y[:1000]), rest, y[1000:]) < 0.6
    assert auc_on(fit("random_forest_age_sex", sample, y[:1000]), rest, y[1000:]) > 0.99


def test_the_seed_alone_decides_the_forest():
    patients, truth, draw = scored(0, 300, level=-1)
    y, order = draw < expit(truth), np.arange(300)[::-1]
    risk = fit("random_forest", patients, y, seed=-1).risk(patients).tolist()
    assert fit("random_forest", Patients(patients.logits[order]), y[order], seed=-1).risk(patients).tolist() == risk
    assert fit("random_forest", patients, y, seed=2).risk(patients).tolist() != risk
