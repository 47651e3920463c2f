import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from omopstack import JointRisk
from tests.joint.common import people


@pytest.mark.parametrize(("rho", "level"), [(-0.8, -1), (-0.1, 0), (0.0, -1), (0.3, -1), (0.95, -1), (0.8, -2.5)])
def test_no_general_optimiser_improves_on_the_fit(rho, level):
    X, Y = people(250, rho=rho, level=level, seed=3)

    def cells(point):
        first, second = expit(point[:6].reshape(2, 3) @ np.vstack([np.ones(250), X.T]))
        shared = point[6] * np.sqrt(first * (1 - first) * second * (1 - second))
        both = first * second + shared
        return np.array([1 - first - second + both, first - both, second - both, both])

    def loss(point):
        return -np.log(np.maximum(cells(point)[Y @ [1, 2], np.arange(250)], 1e-12)).mean()

    fitted = JointRisk("gumbel").fit(X, Y).parameters()
    ours = np.r_[np.ravel(fitted["coef"]), fitted["rho"]]
    assert cells(ours).min() > -1e-7
    constraint = {"type": "ineq", "fun": lambda point: cells(point).ravel()}
    theirs = minimize(loss, [0, 1, 0, 0, 0, 1, 0], constraints=constraint, method="SLSQP", tol=1e-11)
    assert loss(ours) == pytest.approx(theirs.fun, abs=1e-6)


@pytest.mark.parametrize("rho", [-0.5, 0.5])
def test_a_person_beyond_the_bound_keeps_their_margins(rho):
    model = JointRisk.from_parameters("gumbel", {"coef": [[0, 1, 0], [0, 0, 1]], "rho": [rho]})
    X = np.array([[0.0, 0], [4, -4], [-4, -4]])
    np.testing.assert_allclose(model.predict_marginal(X), expit(X))
    assert model.predict_joint(X).min() == 0
    assert model.predict_joint(X)[0, 3] == pytest.approx(0.25 * (1 + rho))
