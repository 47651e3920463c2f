"""Against the R packages that Martin et al. used, on one fixed data set."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from omopstack import JointRisk
from omopstack.evaluation.joint import joint_measures


@pytest.fixture(scope="module")
def fixed(shared):
    folder = shared / "reference/joint/fixed"
    train, test, risks = (pl.read_csv(folder / f"{name}.csv.gz") for name in ("train", "test", "predictions"))
    coefficients = pl.read_csv(folder / "coefficients.csv", infer_schema_length=None)
    return SimpleNamespace(
        folder=folder,
        train=(train.select("x1", "x2"), train.select("y1", "y2")),
        X=test.select("x1", "x2"),
        Y=test.select("y1", "y2"),
        truth=test.select("^true_.*$"),
        risks=lambda method: risks.filter(method=method).select("p00", "p10", "p01", "p11").to_numpy(),
        value=lambda **where: coefficients.filter(**where)["estimate"].to_numpy(),
    )


@pytest.mark.parametrize(
    ("method", "reference", "tolerance"),
    [
        ("univariate", "univariate", 1e-7),
        ("chain", "chain", 1e-7),
        ("multinomial", "multinomial", 1e-5),
        ("gumbel", "gumbel_tight", 1e-5),
        ("stacked", "stacked", 0.015),  # other folds choose another penalty
    ],
)
def test_risks(fixed, method, reference, tolerance):
    risks = JointRisk(method).fit(*fixed.train).predict_joint(fixed.X)
    np.testing.assert_allclose(risks, fixed.risks(reference), atol=tolerance, rtol=0)


@pytest.mark.parametrize("outcome", [0, 1])
def test_stacked_is_glmnet_at_its_penalty(fixed, outcome):
    (per_row,) = fixed.value(method="stacked", equation=f"y{outcome + 1}", term="lambda_min")
    model = JointRisk("stacked", stack_penalty=per_row * 5000).fit(*fixed.train)
    expected = fixed.risks("stacked")[:, [outcome + 1, 3]].sum(axis=1)
    # The second outcome's log-odds are all but a copy of x2, which leaves the objective nearly flat between them.
    np.testing.assert_allclose(model.predict_marginal(fixed.X)[:, outcome], expected, atol=(1e-4, 2e-3)[outcome])


def test_multinomial_reaches_the_optimum(fixed):
    coef = JointRisk("multinomial").fit(*fixed.train).parameters()["coef"]
    np.testing.assert_allclose(np.ravel(coef), fixed.value(method="multinomial_tight"), atol=1e-6)


def test_gumbel_reaches_the_constrained_optimum(fixed):
    model = JointRisk("gumbel").fit(*fixed.train)
    assert model.score(*fixed.train) * 5000 == pytest.approx(
        fixed.value(method="gumbel_tight", term="loglik")[0], abs=1e-3
    )
    assert model.parameters()["rho"] == pytest.approx(fixed.value(method="gumbel_tight", term="rho"), abs=1e-5)


def test_probit_draws_from_the_exact_posterior(fixed):
    model = JointRisk("probit").fit(*fixed.train)
    ours, exact = model.posterior_.summary(), pl.read_csv(fixed.folder / "probit_exact_posterior.csv")
    assert ours["ess"].min() > 1000 and ours["rhat"].max() < 1.01
    assert ((ours["mean"] - exact["mean"]).abs() < 4 * exact["sd"] / ours["ess"].sqrt()).all()
    np.testing.assert_allclose(ours["sd"], exact["sd"], rtol=0.07)
    np.testing.assert_allclose(ours["high"] - ours["low"], 3.92 * exact["sd"], rtol=0.1)
    np.testing.assert_allclose(model.predict_joint(fixed.X), fixed.risks("probit"), atol=0.006)


def test_probit_predicts_from_its_coefficients_as_r_does(fixed):
    *coef, rho = fixed.value(method="probit")
    model = JointRisk.from_parameters("probit", {"coef": [coef[:3], coef[3:]], "correlation": [[1, rho], [rho, 1]]})
    np.testing.assert_allclose(model.predict_joint(fixed.X.to_numpy()), fixed.risks("probit"), atol=1e-7)


@pytest.mark.parametrize(
    "method", ["univariate", "stacked", "chain", "multinomial", "gumbel", "gumbel_tight", "probit"]
)
def test_measures(fixed, method):
    theirs = pl.read_csv(fixed.folder / "performance.csv").filter(method=method)
    ours = joint_measures(fixed.Y, fixed.risks(method), fixed.truth)[1:]
    assert ours["target"].to_list() == theirs["target"].str.strip_prefix("P").str.to_lowercase().to_list()
    names = {"calibration_intercept": "citl", "calibration_slope": "slope", "auc": "auc", "squared_error": "mse"}
    for name, their_name in names.items():
        np.testing.assert_allclose(ours[name], theirs[their_name], rtol=1e-4, err_msg=name)
