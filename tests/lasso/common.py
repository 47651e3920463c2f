"""Small tables, and the lasso's definition written out plainly."""

import numpy as np
import scipy.sparse as sp
from scipy.special import expit


def table(rows=600, columns=40, seed=0, intercept=-1.5):
    """Mostly 0/1 columns, then a count, a score with negative values and a year; and an outcome."""
    rng = np.random.default_rng(seed)
    X = (rng.random((rows, columns)) < rng.uniform(0.03, 0.4, columns)).astype(float)
    X[:, -3:] = np.column_stack([rng.poisson(2, rows), rng.normal(0, 3, rows), rng.integers(2010, 2020, rows)])
    linear = intercept + X[:, :4] @ [1.5, -1.2, 1.0, 0.8] + 0.25 * X[:, -2]
    return X, (rng.random(rows) < expit(linear)).astype(int)


def log_loss(y, linear):
    return np.logaddexp(0, (1 - 2 * y) * linear).sum()


def objective(X, y, coef, intercept, penalty):
    return log_loss(y, X @ coef + intercept) + penalty * np.abs(coef).sum()


def violation(X, y, fit, offset=0.0, scales=1.0, intercept=True):
    """How far a fit is from the conditions that hold at the minimum, and only there."""
    X = sp.csr_array(X)
    residuals = expit(X @ fit.coef + fit.intercept + offset) - y
    gradient = X.T @ residuals / scales
    off = np.where(fit.coef == 0, np.abs(gradient) - fit.penalty, np.abs(gradient + fit.penalty * np.sign(fit.coef)))
    off *= scales / np.maximum(abs(X).max(axis=0).toarray(), 1)  # a column of years has a gradient to match
    return max(off.max(), abs(residuals.sum()) if intercept else 0.0)
