"""Every fit is held to the conditions that define the minimum."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from omopstack import LassoLogistic
from omopstack.models.lasso import Design, LassoSettings, fit_lasso, solver
from omopstack.models.lasso.curvature import curvature
from tests.lasso.common import objective, table, violation

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning")


def fixed(X, y, penalty, offset=None, **settings):
    return fit_lasso(Design(X), y, offset=offset, settings=LassoSettings(penalty, **settings))


@given(
    rows=st.sampled_from([5, 40, 400, 5000]),
    columns=st.sampled_from([8, 60, 200]),
    penalty=st.sampled_from([0.05, 1, 15]),
    spread=st.sampled_from([0, 1, 6]),
    level=st.sampled_from([-6, -1, 3]),
    intercept=st.booleans(),
    seed=st.integers(0, 999),
)
def test_a_fixed_penalty_reaches_the_minimum(rows, columns, penalty, spread, level, intercept, seed):
    X, y = table(rows, columns, seed, level)
    X[:, 4], y[:2] = X[:, 0] + X[:, 1], (0, 1)
    offset = np.random.default_rng(seed).normal(0, spread, rows)
    fit = fixed(X, y, penalty, offset, tolerance=1e-13, fit_intercept=intercept)
    assert fit.converged
    assert intercept or fit.intercept == 0
    assert violation(X, y, fit, offset, intercept=intercept) < 1e-4 * max(penalty, 1)


def test_no_penalty_gives_the_maximum_likelihood_fit():
    X, y = table(2000, 10)
    X = np.random.default_rng(1).normal(X[:, :-1], 0.1)  # no zeros and no ones
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert fixed(X, y, 0, tolerance=1e-12).coef == pytest.approx(peer.coef_[0], abs=1e-5)


@pytest.mark.parametrize("penalty", [None, 0, 1e-4, 1])
def test_separable_data_give_a_finite_model_that_separates(penalty):
    X, _ = table(300)
    y = X[:, -2] > 0
    model = LassoLogistic(penalty).fit(X, y)
    assert np.isfinite(model.coef_).all()
    assert model.score(X, y) > 0.98


def test_more_columns_than_sixteen_bits_can_number():
    X, y = table()
    wide = sp.hstack([sp.csr_array((len(y), 70_000)), sp.csr_array(X)], format="csr")
    assert np.array_equal(fixed(wide, y, 2).coef[70_000:], fixed(X, y, 2).coef)


def test_a_model_larger_than_a_working_set_is_solved_in_blocks(monkeypatch):
    X, y = table(3000, 250)
    whole = fixed(X, y, 1)
    monkeypatch.setattr(solver, "MAX_WORKING_SET", 120)
    blocks = fixed(X, y, 1)
    assert blocks.converged
    assert np.count_nonzero(blocks.coef) > 150
    low, high = (objective(X, y, fit.coef, fit.intercept, 1) for fit in (whole, blocks))
    assert high == pytest.approx(low, rel=1e-7)


def test_a_fit_that_runs_out_of_passes_says_so(monkeypatch):
    monkeypatch.setattr(solver, "MAX_PASSES", 2)
    with pytest.warns(ConvergenceWarning):
        LassoLogistic(1).fit(*table())


@pytest.mark.parametrize(("sample", "error"), [(0, 1e-6), (200_000, 0.01)])
@pytest.mark.parametrize("columns", [np.arange(40), np.array([0, 5, 37, 38, 39])])
def test_the_curvature_is_the_weighted_covariance(sample, error, columns):
    X, _ = table(1001)
    weights = np.random.default_rng(0).uniform(0, 0.25, len(X)) * (np.arange(len(X)) % 3 > 0)
    gram, means = curvature(Design(X).packed, weights, columns, np.abs(X).max(axis=0), sample, True)
    expected = np.cov(X[:, columns].T, aweights=weights, ddof=0) * weights.sum()
    spreads = np.sqrt(np.diag(expected))
    assert np.abs((gram[:-1, :-1] - expected) / np.outer(spreads, spreads)).max() < error
    assert means == pytest.approx(np.average(X[:, columns], axis=0, weights=weights), rel=error)
