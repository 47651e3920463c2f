import numpy as np
from scipy.special import expit, ndtr


def people(rows, outcomes=2, rho=0.5, level=-1.0, seed=0):
    """A column of true log-odds per outcome, and outcomes whose latent variables have correlation rho."""
    random = np.random.default_rng(seed)
    X = level + 0.8 * random.standard_normal((rows, outcomes))
    correlation = np.full((outcomes, outcomes), rho) + (1 - rho) * np.eye(outcomes)
    latent = random.standard_normal((rows, outcomes)) @ np.linalg.cholesky(correlation).T
    return X, (ndtr(latent) < expit(X)).astype(int)


def cell_counts(Y):
    return np.bincount(Y @ 2 ** np.arange(Y.shape[1]), minlength=2 ** Y.shape[1])


def assert_are_risks(cells):
    assert (cells >= 0).all() and (cells <= 1).all()
    np.testing.assert_allclose(cells.sum(axis=1), 1, atol=1e-12)
