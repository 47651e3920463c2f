import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import ndtr
from scipy.stats import multivariate_normal

from omopstack.models.joint import bivariate
from omopstack.models.joint.cells import cell_bits, margins_of
from omopstack.models.joint.estimator import JointRisk
from omopstack.models.joint.normal import orthant_risks
from omopstack.models.joint.posterior import Posterior
from tests.joint.common import assert_are_risks, cell_counts, people


@pytest.mark.parametrize(
    ("outcomes", "rho", "tolerance"),
    [(2, rho, 1e-9) for rho in (-0.999, -0.95, -0.5, 0, 0.29, 0.7, 0.9, 0.99)]
    + [(3, -0.4, 5e-5), (3, 0.9, 5e-5), (4, 0.5, 2e-4), (5, 0.5, 5e-4)],
)
def test_cell_risks_are_normal_orthants(outcomes, rho, tolerance):
    limits = np.vstack([np.random.default_rng(0).normal(size=(2, outcomes)), np.zeros(outcomes)])
    correlation = np.full((outcomes, outcomes), rho) + (1 - rho) * np.eye(outcomes)
    correlation[0, 2:] = correlation[2:, 0] = 0.8 * rho
    risks = orthant_risks(limits, correlation)
    assert_are_risks(risks)
    np.testing.assert_allclose(margins_of(risks), ndtr(limits), atol=tolerance)
    for cell in (0, 1, 2, 2**outcomes - 2):
        signs = 2 * cell_bits(outcomes)[cell] - 1
        normal = multivariate_normal(cov=correlation * np.outer(signs, signs), seed=0, abseps=tolerance / 5)
        np.testing.assert_allclose(risks[:, cell], normal.cdf(limits * signs), atol=tolerance)


@pytest.mark.parametrize("counts", [(150, 12, 9, 0), (40, 0, 1, 6)])
def test_a_skewed_posterior_matches_integration_on_a_grid(counts):
    Y = np.repeat(cell_bits(2), counts, axis=0)
    summary = JointRisk("probit", draws=3000).fit(np.ones((len(Y), 1)), Y).posterior_.summary()[[0, 2, 4]]
    a, b = (axis.ravel() for axis in np.meshgrid(*[np.linspace(-2.8, 0.4, 70)] * 2))
    angles = np.linspace(-np.pi / 2, np.pi / 2, 82)[1:-1]  # fine steps where rho nears its ends
    mass = np.exp(-(a**2 + b**2) / 20) * [
        np.cos(angle) * np.prod(orthant_risks(np.c_[a, b], np.array([[1, rho], [rho, 1]])) ** counts, axis=1)
        for angle, rho in zip(angles, np.sin(angles), strict=True)
    ]
    mass /= mass.sum()
    for values, row in zip((a, b, np.sin(angles)[:, None]), summary.iter_rows(named=True), strict=True):
        mean = (mass * values).sum()
        assert row["mean"] == pytest.approx(mean, abs=4 * row["sd"] / row["ess"] ** 0.5)
        assert row["sd"] == pytest.approx(np.sqrt((mass * (values - mean) ** 2).sum()), rel=0.12)


def test_the_curvature_is_the_derivative_of_the_gradient():
    X, Y = people(100)
    density = bivariate._Density(X.T, 2.0 * Y.T - 1, np.linspace(1, 2, 100))
    point = np.array([0.3, -0.2, 0.1, 0.5, 0.7])
    pairs = [(density.at(point + step), density.at(point - step)) for step in 1e-5 * np.eye(5)]
    np.testing.assert_allclose([(up[0] - down[0]) / 2e-5 for up, down in pairs], density.at(point)[1], rtol=1e-6)
    np.testing.assert_allclose([(down[1] - up[1]) / 2e-5 for up, down in pairs], density.curvature(point), rtol=1e-5)


def test_a_sample_of_many_rows_gives_the_posterior_of_all(monkeypatch):
    X, Y = people(3000, level=-4)
    X = np.c_[X, np.arange(3000) < 15]
    exact = JointRisk("probit", draws=400).fit(X, Y).posterior_.summary()
    monkeypatch.setattr(bivariate, "EXACT_ROWS", 600)
    monkeypatch.setattr(bivariate, "SAMPLED_ROWS", 600)
    sampled = JointRisk("probit", draws=400).fit(X, Y).posterior_.summary()
    assert ((sampled["mean"] - exact["mean"]).abs() < 0.3 * exact["sd"]).all()
    np.testing.assert_allclose(sampled["sd"], exact["sd"], rtol=0.2)


def test_three_outcomes_recover_their_correlations():
    random = np.random.default_rng(1)
    correlation = np.array([[1, 0.6, -0.3], [0.6, 1, 0.1], [-0.3, 0.1, 1]])
    coef = np.array([[-0.5, 0.6], [-1, 0], [0.2, -0.4]])
    X = random.normal(size=(3000, 1))
    Y = (random.multivariate_normal(np.zeros(3), correlation, 3000) < coef[:, 0] + X * coef[:, 1]).astype(int)
    model = JointRisk("probit", draws=200).fit(X, Y)
    posterior = model.posterior_.summary()
    assert posterior["parameter"][-4:].to_list() == ["y3:x1", "rho:y1:y2", "rho:y1:y3", "rho:y2:y3"]
    assert ((posterior["mean"] - np.r_[coef.ravel(), 0.6, -0.3, 0.1]).abs() < 3.5 * posterior["sd"]).all()
    np.testing.assert_allclose(model.predict_joint(X).sum(axis=0), cell_counts(Y), atol=20)


def test_three_outcomes_that_exclude_each_other_still_predict():
    Y = np.eye(3, dtype=int)[np.arange(150) % 3]
    X = people(150)[0]
    risks = JointRisk("probit", draws=100).fit(X, Y).predict_joint(X)
    assert_are_risks(risks)
    assert risks[:, 7].max() < 0.01


def test_diagnostics_of_chains_with_known_faults():
    noise = np.random.default_rng(0).normal(size=(4, 20_000, 3))
    noise[:, :, 1] = lfilter([1], [1, -0.8], noise[:, :, 1])
    noise[0, :, 2] += 2
    posterior = Posterior(["independent", "sticky", "astray"], noise)
    np.testing.assert_allclose(posterior.ess[:2], [80_000, 80_000 * 0.2 / 1.8], rtol=0.1)
    np.testing.assert_allclose(posterior.rhat, [1, 1, np.sqrt(1 + 6 / 7)], atol=0.01)
    np.testing.assert_allclose(posterior.intervals(0.9)[0], [-1.645, 1.645], atol=0.03)
    assert posterior.ess[2] < 20
