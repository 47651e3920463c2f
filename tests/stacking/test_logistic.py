import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from omopstack.models.logistic import fit_logistic


def table(n=400, seed=0):
    rng = np.random.default_rng(seed)
    X = np.c_[np.ones(n), rng.normal(size=(n, 2))]
    return X, rng.random(n) < expit(X @ [-1, 1, -0.5])


@pytest.mark.parametrize("precision", [0.0, 5.0])
def test_agrees_with_scikit_learn(precision):
    X, y = table()
    strength = 1 / precision if precision else np.inf
    expected = LogisticRegression(C=strength, solver="newton-cholesky", tol=1e-12).fit(X[:, 1:], y)
    fit = fit_logistic(X, y, prior_precision=[0, precision, precision])
    assert fit.converged
    assert fit.coef == pytest.approx([*expected.intercept_, *expected.coef_[0]], abs=1e-7)


@pytest.mark.parametrize("offset", [0.0, -25.0, 25.0, 900.0])
def test_an_intercept_has_the_textbook_value_and_variance(offset):
    fit = fit_logistic(np.ones((100, 1)), np.arange(100) < 20, offset=np.full(100, offset))
    assert fit.coef[0] == pytest.approx(logit(0.2) - offset)
    assert fit.covariance[0, 0] == pytest.approx(1 / 20 + 1 / 80, rel=1e-4)


def test_with_no_rows_the_posterior_is_the_prior():
    precision = np.array([[2.0, 1], [1, 3]])
    fit = fit_logistic(np.empty((0, 2)), [], prior_mean=[1, 2], prior_precision=precision)
    assert fit.coef == pytest.approx([1, 2])
    assert fit.covariance == pytest.approx(np.linalg.inv(precision))


def test_redundant_columns_and_units_leave_the_risks_alone():
    X, y = table()
    awkward = np.c_[X * [1, 1e-7, 1e7], X[:, 1], np.zeros(len(y)), np.full(len(y), 0.3)]
    fit = fit_logistic(awkward, y)
    assert fit.converged
    assert awkward @ fit.coef == pytest.approx(X @ fit_logistic(X, y).coef, abs=1e-7)


@pytest.mark.parametrize("threshold", [0.0, np.inf])
def test_separation_is_reported_and_usable(threshold):
    X, _ = table()
    y = X[:, 1] > threshold
    fit = fit_logistic(X, y)
    assert not fit.converged
    assert expit(X @ fit.coef) == pytest.approx(1.0 * y, abs=1e-6)


def test_a_missing_value_is_refused():
    with pytest.raises(ValueError, match="finite"):
        fit_logistic([[1.0], [np.nan]], [0, 1])


@given(st.integers(1, 30), st.integers(0, 10_000))
def test_the_gradient_vanishes_at_the_fit(n, seed):
    X, y = table(n, seed)
    fit = fit_logistic(X, y, prior_mean=[1, 2, 3], prior_precision=[0.1, 1, 10])
    assert X.T @ (y - expit(X @ fit.coef)) == pytest.approx((fit.coef - [1, 2, 3]) * [0.1, 1, 10], abs=1e-6)
