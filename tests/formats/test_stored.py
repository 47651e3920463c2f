"""Files that a release wrote still open. Those under `version1/` were made from invented data, and never change."""

import json
from pathlib import Path

import polars as pl
import pytest
from scipy.special import expit

import omopstack
from omopstack.cohorts import read_definition
from omopstack.spec.reading import load_databases
from omopstack.spec.study import CohortSpec
from tests.study.network import Network

STORED = Path(__file__).parent / "version1"


def test_a_stored_outbox_is_audited_reported_and_stacked(tmp_path):
    assert [database.name for database in load_databases(STORED / "databases.json")] == ["north", "south"]
    assert omopstack.audit(STORED / "outbox").faults == []
    reported = omopstack.report(STORED / "outbox", tmp_path / "report").performance
    assert sorted(reported["auc"]) == sorted(pl.read_csv(STORED / "outbox/performance.csv")["auc"])
    site = Network.make(tmp_path, ("north",))
    [outbox] = omopstack.stack(STORED / "study.json", site.databases, STORED / "outbox", tmp_path / "out")
    assert outbox.tables["performance"].filter(method="single:south")["auc"].min() > 0.65


@pytest.mark.parametrize("name", ["outbox/models/common.json", "models/common.json"])
def test_a_stored_model_gives_the_risks_of_its_table(tmp_path, name):
    site, model = Network.make(tmp_path, ("north",)), json.loads((STORED / name).read_text())
    effects = {term["covariateId"]: term["coefficient"] for term in model["parts"][0]["coefficients"]}
    covariates = omopstack.extract(STORED / "study.json", site.databases, tmp_path / "x")["north"]["covariates"]
    sums = covariates.group_by("subject_id").agg(pl.col("covariate_id").replace_strict(effects, default=0.0).sum())
    people = pl.read_parquet(tmp_path / "cdm/north/person.parquet").sort("person_id")
    log_odds = model["intercept"] + sums.sort("subject_id").collect()["covariate_id"]
    log_odds += model["age"] * (2020 - people["year_of_birth"])
    log_odds += model["female"] * (people["gender_concept_id"] == 8532).cast(pl.Float64)
    risks = omopstack.predict(STORED / name, STORED / "study.json", site.databases)
    assert risks["risk"].to_numpy() == pytest.approx(expit(log_odds.to_numpy()))


def test_a_stored_joint_model_gives_cell_risks(tmp_path):
    site = Network.make(tmp_path, ("north",))
    cells = omopstack.predict(STORED / "models/common+fair.json", STORED / "study.json", site.databases)
    assert (cells["risk_10"] + cells["risk_11"]).mean() == pytest.approx(0.2, abs=0.03)
    assert (cells["risk_01"] + cells["risk_11"]).mean() == pytest.approx(0.12, abs=0.03)


@pytest.mark.parametrize(("name", "digest"), [("atlas.json", "3c100a2ee1560e83"), ("query.sql", "d3d3ec2e12a89a2e")])
def test_a_definition_keeps_the_hash_that_stored_fingerprints_hold(name, digest):
    assert read_definition(CohortSpec(name="cohort", definition=STORED / name)).digest.startswith(digest)
