import numpy as np
import pytest
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from omopstack import JointRisk
from omopstack.evaluation.joint import joint_measures
from omopstack.models.joint.cells import cell_bits
from tests.joint.common import people


def scored(Y, risks, **options):
    return {row["target"]: row for row in joint_measures(Y, risks, **options).iter_rows(named=True)}


def test_a_known_distortion_of_three_outcomes_is_recovered():
    random = np.random.default_rng(0)
    ratios = np.c_[np.zeros(30_000), random.normal(-1, 1, (30_000, 7))]
    Y = cell_bits(3)[(ratios + random.gumbel(size=ratios.shape)).argmax(axis=1)]
    distortion = np.linspace(0.6, 1.4, 8)
    for name, given, expected in (
        ("calibration_intercept", ratios - distortion, distortion - 0.6),
        ("calibration_slope", ratios / distortion, distortion),
    ):
        table = joint_measures(Y, np.exp(given) / np.exp(given).sum(axis=1, keepdims=True), standard_errors=True)[1:8]
        assert ((table[name] - expected[1:]).abs() < 3.5 * table[f"{name}_se"]).all()
        assert table[f"{name}_se"].max() < 0.04


def test_a_margin_is_measured_as_a_single_outcome_is():
    X, Y = people(1000)
    model = JointRisk().fit(*people(200, seed=1))
    ours, risk = scored(Y, model.predict_joint(X))["y2"], model.predict_marginal(X)[:, 1]
    line = LogisticRegression(C=np.inf, tol=1e-10).fit(logit(risk)[:, None], Y[:, 1])
    assert ours["calibration_slope"] == pytest.approx(line.coef_[0, 0], abs=1e-5)
    assert ours["auc_low"] < ours["auc"] == pytest.approx(roc_auc_score(Y[:, 1], risk))
    assert (ours["events"], ours["squared_error"]) == (Y[:, 1].sum(), None)


def test_constant_risks_have_an_intercept_and_no_slope():
    rows = scored(np.repeat(cell_bits(2), [50, 20, 20, 10], axis=0), np.full((100, 4), 0.25), standard_errors=True)
    assert rows["11"]["calibration_intercept"] == pytest.approx(np.log(10 / 50))
    assert rows["11"]["calibration_intercept_se"] == pytest.approx(np.sqrt(1 / 10 + 1 / 50))
    assert rows["y1"]["calibration_intercept"] == pytest.approx(logit(0.3))
    assert {(row["calibration_slope"], row["auc"]) for row in rows.values()} == {(None, 0.5)}


def test_an_empty_or_separated_cell_leaves_the_others_their_figures():
    X, Y = people(1000)
    risks = JointRisk().fit(X, Y).predict_joint(X)
    Y[Y.all(axis=1)] = 0
    empty = scored(Y, risks)
    assert [empty["11"][name] for name in ("events", "auc", "calibration_intercept")] == [0, None, None]
    Y[np.argmax(risks[:, 3] / risks[:, :3].max(axis=1))] = 1
    separated = scored(Y, risks)
    assert separated["11"]["calibration_slope"] is None and separated["11"]["calibration_intercept"] < -3
    assert separated["10"]["calibration_slope"] == pytest.approx(empty["10"]["calibration_slope"], abs=0.02)


def test_cells_have_no_calibration_when_everybody_has_an_outcome():
    X, Y = people(300)
    Y[:, 0] = 1
    rows = scored(Y, JointRisk().fit(*people(300)).predict_joint(X))
    assert [target for target, row in rows.items() if row["calibration_intercept"] is not None] == ["y2"]


def test_a_risk_of_zero_for_what_happened_gives_finite_figures():
    X, Y = people(500)
    risks = JointRisk().fit(X, Y).predict_joint(X)
    risks[:5] = [0, 0, 1, 0]
    assert np.isfinite(joint_measures(Y, risks)[1:].drop("target", "squared_error").to_numpy()).all()


@pytest.mark.parametrize(
    ("risks", "message"),
    [(np.full((4, 2), 0.5), "4 cells"), (np.ones((4, 4)), "sum to one"), (np.full((4, 4), np.nan), "sum to one")],
)
def test_what_are_not_cell_risks_is_refused(risks, message):
    with pytest.raises(ValueError, match=message):
        joint_measures(cell_bits(2), risks)
