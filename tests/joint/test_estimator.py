import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from omopstack.models.joint.cells import cell_names
from omopstack.models.joint.estimator import METHODS, JointRisk
from tests.joint.common import assert_are_risks, cell_counts, people

DEPENDENT = ["chain", "multinomial", "gumbel", "probit"]
PENALISED = ["univariate", "stacked", "chain", "multinomial"]
SHAPES = [(method, k) for method in METHODS for k in (2, 3) if (method, k) != ("gumbel", 3)]


def fit(method, X, Y, **options):
    return JointRisk(method, **{"draws": 100, **options}).fit(X, Y)


def test_outcome_k_is_bit_k():
    X, Y = people(2000, 3, rho=0)
    Y[:, 2] = np.arange(2000) % 10 > 0
    assert cell_names(3) == ["000", "100", "010", "110", "001", "101", "011", "111"]
    model = fit("multinomial", X, Y)
    np.testing.assert_allclose(model.predict_joint(X).sum(axis=0), cell_counts(Y), atol=1e-4)
    np.testing.assert_allclose(model.predict_marginal(X).mean(axis=0), Y.mean(axis=0), atol=1e-7)


@pytest.mark.parametrize(("method", "outcomes"), SHAPES)
def test_a_risk_is_the_same_alone_in_a_batch_and_from_a_file(method, outcomes):
    X, Y = people(400, outcomes)
    model = fit(method, X, Y)
    batch = np.vstack([X[:20], 30 * X[:5], -1e6 * X[:5]])
    risks = model.predict_joint(batch)
    assert_are_risks(risks)
    np.testing.assert_allclose([model.predict_joint([row])[0] for row in batch], risks, atol=1e-14)
    saved = json.loads(json.dumps(model.parameters(), allow_nan=False))
    np.testing.assert_array_equal(JointRisk.from_parameters(method, saved).predict_joint(batch), risks)


@pytest.mark.parametrize("method", ["univariate", *DEPENDENT])
def test_row_order_units_and_redundant_columns_do_not_matter(method):
    X, Y = people(500)
    risks = fit(method, X, Y).predict_joint(X)
    np.testing.assert_allclose(fit(method, X[::-1], Y[::-1]).predict_joint(X), risks, atol=1e-5)
    other = np.column_stack([X * [1e-6, 1e4] + [0, 2000], np.full(500, 0.1), X.sum(axis=1)])
    np.testing.assert_allclose(
        fit(method, other, Y).predict_joint(other), risks, atol=0.05 if method == "probit" else 1e-5
    )


@pytest.mark.parametrize("method", DEPENDENT)
@pytest.mark.parametrize("rho", [-0.3, 0.3])
def test_dependence_corrects_the_product_of_margins(method, rho):
    X, Y = people(4000, rho=rho)
    errors = [abs(fit(name, X, Y).predict_joint(X)[:, 3].sum() - cell_counts(Y)[3]) for name in (method, "univariate")]
    assert errors[0] < errors[1] * (0.7 if method == "gumbel" else 0.2)  # the margins bound Gumbel's rho


def awkward_cases():
    X, Y = people(200)
    first, second = Y.T
    single = np.zeros_like(Y)
    single[0, 0] = single[1, 1] = 1
    return {
        "identical outcomes": (X, np.c_[first, first]),
        "opposite outcomes": (X, np.c_[first, 1 - first]),
        "one implies the other": (X, np.c_[first, first | second]),
        "nobody has both": (X, np.c_[first, second & ~first]),
        "separation": (X, np.c_[X[:, 0] > -1, second].astype(int)),
        "a column held by cases alone": (np.c_[X, first * (np.arange(200) < 20)], Y),
        "constant columns": (np.full_like(X, -3.3), Y),
        "one event each": (X, single),
        "more columns than rows": (np.random.default_rng(0).normal(size=(12, 20)), Y[:12]),
    }


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", awkward_cases())
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_awkward_data_give_a_usable_fit(method, case):
    X, Y = awkward_cases()[case]
    model = fit(method, X, Y)
    risks = model.predict_joint(X)
    assert_are_risks(risks)
    assert np.abs(model.parameters()["coef"]).max() < (1000 if method == "stacked" else 100)
    np.testing.assert_allclose(model.predict_marginal(X).sum(axis=0), Y.sum(axis=0), atol=4)
    if method in DEPENDENT:
        np.testing.assert_allclose(risks.sum(axis=0), cell_counts(Y), atol=5)


@settings(max_examples=60)
@given(
    st.sampled_from(METHODS),
    st.integers(4, 120),
    st.floats(-0.95, 0.95),
    st.floats(-5, 2),
    st.integers(0, 10**6),
)
def test_any_small_data_give_risks(method, rows, rho, level, seed):
    X, Y = people(rows, 2, rho, level, seed)
    Y[0], Y[1] = (0, 1), (1, 0)
    model = fit(method, X, Y)
    assert_are_risks(model.predict_joint(np.vstack([X, 10 * X])))
    assert model.score(X, Y) > np.log(1 / 4) - 0.1


def test_chains_sample_orders_of_many_outcomes():
    X, Y = people(600, 6)
    model = fit("chain", X, Y, max_orders=12)
    orders = np.array(model.parameters()["orders"])
    assert len(np.unique(orders, axis=0)) == 12
    np.testing.assert_array_equal(np.bincount(orders[:, 0].astype(int)), 2)
    assert model.predict_joint(X)[:, 0].sum() == pytest.approx(cell_counts(Y)[0], rel=0.1)
    assert fit("chain", X, Y, max_orders=12).parameters() == model.parameters()
    assert fit("chain", X, Y, max_orders=12, random_state=1).parameters()["orders"] != orders.tolist()


@pytest.mark.parametrize("method", PENALISED)
@pytest.mark.parametrize("penalty", ["cv", 8.0])
def test_a_lasso_finds_the_signal_in_wide_sparse_covariates(method, penalty):
    random = np.random.default_rng(0)
    signal = random.random((4000, 2)) < 0.3
    X = sp.hstack([sp.csr_array(signal), sp.random_array((4000, 3000), density=0.004, rng=random) > 0]).tocsr()
    Y = (random.normal(size=(4000, 2)) + random.normal(size=(4000, 1)) + 2 * signal > 1.5).astype(int)
    model = fit(method, X[:2000], Y[:2000], penalty=penalty)
    oracle = fit(method, signal[:2000], Y[:2000])
    assert model.score(X[2000:], Y[2000:]) > oracle.score(signal[2000:], Y[2000:]) - 0.02
    assert np.mean(np.array(model.parameters()["coef"]) != 0) < 0.03


@pytest.mark.parametrize("method", PENALISED)
def test_a_lasso_copes_with_empty_cells_and_no_signal(method):
    X, Y = awkward_cases()["opposite outcomes"]
    model = fit(method, X * 0, Y, penalty="cv")
    np.testing.assert_allclose(model.predict_marginal(X).mean(axis=0), Y.mean(axis=0), atol=0.01)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, sp.csc_array, np.ndarray.tolist])
def test_every_kind_of_table_gives_the_same_risks(convert):
    X, Y = people(200)
    model = fit("chain", convert(X), pd.DataFrame(Y.astype(bool)))
    np.testing.assert_allclose(model.predict_joint(convert(X)), fit("chain", X, Y).predict_joint(X))


def test_scikit_learn_can_choose_the_method():
    search = GridSearchCV(JointRisk(), {"method": ["univariate", "chain"]}, cv=2).fit(*people(1000, rho=0.8))
    assert search.best_params_ == {"method": "chain"}
    assert not hasattr(search.best_estimator_, "posterior_")
    with pytest.raises(NotFittedError):
        JointRisk().predict_joint([[0]])


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({"method": "forest"}, lambda X, Y: (X, Y), "method must be one of univariate"),
        ({"method": "gumbel"}, lambda X, Y: (X, Y[:, [0, 1, 0]]), "at most 2 outcomes"),
        ({"method": "probit", "penalty": "cv"}, lambda X, Y: (X, Y), "no lasso penalty"),
        ({"method": "multinomial"}, lambda X, Y: (np.tile(X, 50), np.tile(Y, 3)), "multinomial coefficients"),
        ({"penalty": -1}, lambda X, Y: (X, Y), "penalty must be"),
        ({"draws": 3}, lambda X, Y: (X, Y), "draws must be"),
        ({}, lambda X, Y: (sp.csr_array((50, 10**6)), Y), "Set penalty='cv'"),
        ({}, lambda X, Y: (X, Y[:, 0]), "2 to 10 outcomes"),
        ({}, lambda X, Y: (X, np.tile(Y, 6)), "2 to 10 outcomes"),
        ({}, lambda X, Y: (X, Y[1:]), "50 rows"),
        ({}, lambda X, Y: (X, Y * [1, np.nan]), "row 0 of outcome 2 is nan"),
        ({}, lambda X, Y: (X, Y.astype(str) + "x"), "must hold 0 or 1"),
        ({}, lambda X, Y: (X, Y * [1, 0]), "Nobody has outcome 2"),
        ({}, lambda X, Y: (X, Y | [1, 0]), "Everybody has outcome 1"),
        ({}, lambda X, Y: (X * np.nan, Y), "NaN"),
    ],
)
def test_bad_input_is_explained(options, change, message):
    with pytest.raises(ValueError, match=message):
        JointRisk(**options).fit(*change(*people(50)))


@pytest.mark.parametrize(
    ("method", "change", "message"),
    [
        ("univariate", {"extra": [1]}, "has the parameters"),
        ("univariate", {"coef": [[1, 2], [3]]}, "equally long"),
        ("univariate", {"coef": [[1, 2], [3, float("inf")]]}, "finite"),
        ("univariate", {"coef": [[1, 2]] * 40}, "40 outcomes"),
        ("multinomial", {"coef": [[1, 2]] * 4}, "3, 7, 15"),
        ("chain", {"orders": [[0, 0]]}, "0 to 1 once"),
        ("chain", {"orders": [[0, 1]]}, "need 2 rows"),
        ("gumbel", {"rho": [1.5]}, "from -1 to 1"),
        ("probit", {"correlation": [[1, 1], [1, 1]]}, "positive definite"),
    ],
)
def test_damaged_parameters_are_refused(method, change, message):
    with pytest.raises(ValueError, match=message):
        JointRisk.from_parameters(method, fit(method, *people(100)).parameters() | change)
