import numpy as np
import polars as pl
import pytest

from omopstack.errors import OmopstackError
from omopstack.examples import joint_simulation as simulation
from tests.joint.common import cell_counts


@pytest.mark.parametrize("scenario", ["main", "rare"])
@pytest.mark.parametrize("rho", [0, 0.5, 0.95])
def test_outcomes_and_true_risks_have_the_authors_rates(shared, scenario, rho):
    rates = pl.read_csv(shared / "reference/joint/simulation_outcome_rates.csv", infer_schema_length=None)
    theirs = dict(rates.filter(run="preprint", scenario=scenario, rho=rho).select("quantity", "mean").rows())
    _, Y, truth = simulation.simulate_people(100_000, scenario, rho, np.random.default_rng(0))
    expected = np.array([theirs[cell] for cell in ("P10", "P01", "P11")])
    for ours in (cell_counts(Y)[1:] / len(Y), truth.mean(axis=0)[1:]):
        assert (np.abs(ours - expected) < 4 * np.sqrt(expected / len(Y))).all()
    assert np.corrcoef(Y.T)[0, 1] == pytest.approx(theirs["phi"], abs=0.02)


def test_the_simulation_writes_its_tables_and_figures(tmp_path, monkeypatch):
    monkeypatch.setattr(simulation, "CORRELATIONS", (0.75,))
    monkeypatch.setattr(simulation, "INTERCEPTS", {"main": simulation.INTERCEPTS["main"]})
    summary = simulation.joint_simulation(tmp_path, iterations=2, jobs=1)
    level = dict(summary.filter(target="11", measure="calibration_intercept").select("method", "mean").rows())
    assert level["univariate"] > 0.45 and abs(level["chain"]) < 0.15 and abs(level["probit"]) < 0.15
    assert pl.read_csv(tmp_path / "table1.csv")["correlation"][0] == pytest.approx(0.371, abs=0.02)
    assert len(pl.read_csv(tmp_path / "iterations.csv", infer_schema=False)) == 2 * 6 * 5
    assert [path.read_bytes()[1:4] for path in tmp_path.glob("*figure*")] == [b"PNG"] * 8


@pytest.mark.parametrize("options", [{"iterations": 0}, {"iterations": 10**9}, {"jobs": 0}])
def test_bad_options_are_refused(tmp_path, options):
    with pytest.raises(OmopstackError, match=f"--{next(iter(options))} must be"):
        simulation.joint_simulation(tmp_path, **options)
