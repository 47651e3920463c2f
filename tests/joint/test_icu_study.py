import json

import numpy as np
import polars as pl
import pytest

from omopstack.errors import OmopstackError
from omopstack.examples.icu import icu_study, study
from omopstack.examples.icu.cohort import OUTCOMES, PREDICTORS
from omopstack.examples.icu.imputation import impute_split, pool
from omopstack.examples.icu.simulated import simulate_stays


def databases_file(folder, **sources):
    path = folder / "databases.json"
    path.write_text(json.dumps({"databases": [{"name": name, "source": str(at)} for name, at in sources.items()]}))
    return path


def test_the_study_runs_on_simulated_stays_and_says_so(tmp_path):
    performance = icu_study(tmp_path, imputations=2, simulated_stays=3000)["simulated"]
    assert len(performance) == 6 * 5 * 3 and performance["mean"].null_count() == 0
    assert performance.filter(measure="auc", target="y1")["low"].min() > 0.55
    assert [path.name for path in tmp_path.iterdir()] == ["simulated"]
    tables = {path.stem: pl.read_csv(path, infer_schema=False) for path in tmp_path.glob("simulated/*.csv")}
    assert set(tables) == {"attrition", "table2", "performance"}
    assert all(table["note"].str.contains("not MIMIC").all() for table in tables.values())
    counts = dict(tables["table2"].drop_nulls("count").select("characteristic", pl.col("count").cast(int)).rows())
    assert sum(n for name, n in counts.items() if name.startswith("Age")) == int(tables["attrition"]["stays"][-1])
    assert (tmp_path / "simulated/figure5.png").read_bytes()[1:4] == b"PNG"


def test_each_database_is_run_or_explained(tmp_path, shared, caplog):
    for name, stays in (("north", 1500), ("small", 60)):
        (tmp_path / name).mkdir()
        for table, rows in simulate_stays(stays, 1).items():
            kept = rows.filter(pl.col("measurement_concept_id") != 3018677) if table == "measurement" else rows
            kept.write_parquet(tmp_path / name / f"{table}.parquet")
    demo = shared / "data/omop/mimic_iv_demo_5.3.zip"
    with pytest.raises(OmopstackError) as error:
        icu_study(
            tmp_path / "out", databases=databases_file(tmp_path, demo=demo, small="small", north="north"), imputations=2
        )
    missing, few = error.value.problems
    assert "demo: the table measurement is missing" in missing and "small/attrition.csv" in few
    assert "north: left out for want of values: ptt" in caplog.text
    assert pl.read_csv(tmp_path / "out/north/table2.csv")["note"].str.contains("site's own use").all()


def test_held_out_outcomes_reach_no_risk(monkeypatch):
    random = np.random.default_rng(0)
    values = np.where(random.random((400, 22)) < 0.1, np.nan, random.normal(size=(400, 22)))
    cohort = (
        pl.DataFrame(values, PREDICTORS).fill_nan(None).hstack(pl.DataFrame(random.random((400, 2)) < 0.4, OUTCOMES))
    )
    seen, measures = [], study.joint_measures
    monkeypatch.setattr(study, "METHODS", ["chain"])
    monkeypatch.setattr(study, "joint_measures", lambda Y, risks, **kw: seen.append(risks) or measures(Y, risks, **kw))
    for held_out in (cohort[300:], cohort[300:].with_columns(~pl.col(OUTCOMES))):
        study.validate(cohort[:300], held_out, 2, seed=1)
    np.testing.assert_array_equal(seen[:2], seen[2:])
    assert not np.array_equal(seen[0], seen[1])


def test_a_patient_is_on_one_side_of_the_split():
    cohort = pl.DataFrame({"person_id": np.arange(3000) % 1000})
    sides = cohort.with_columns(test=study.held_out_rows(cohort, 1)).unique()
    assert (len(sides), sides["test"].sum()) == (1000, 300)


def test_imputation_restores_what_is_missing_at_random():
    random = np.random.default_rng(0)
    x = random.normal(size=8000)
    whole = np.c_[x, 100 + x + random.normal(size=8000), random.normal(size=8000) < x]
    Y = (whole[:, 1:2] - x[:, None] + random.normal(size=(8000, 2)) > 100).astype(np.int8)
    gaps = whole.copy()
    gaps[(x > 0) & (random.random(8000) < 0.6), 1] = gaps[random.random(8000) < 0.2, 2] = np.nan
    development, held_out = impute_split(gaps[:5000], Y[:5000], gaps[5000:], random)
    filled = np.vstack([development, held_out])
    np.testing.assert_array_equal(filled[~np.isnan(gaps)], whole[~np.isnan(gaps)])
    assert set(filled[:, 2]) == {0, 1}
    np.testing.assert_allclose(held_out.mean(axis=0), whole[5000:].mean(axis=0), atol=0.06)
    np.testing.assert_allclose(
        np.cov(development.T, Y[:5000].T), np.cov(whole[:5000].T, Y[:5000].T), atol=0.06, rtol=0.04
    )


def test_rubins_rules():
    estimates = pl.DataFrame(
        {"key": list("aaabbbccc"), "estimate": [1.0, 2, 3, 5, 5, 5, 1, None, 1], "se": [1.0] * 3 + [2.0] * 6}
    )
    varying, steady, partial = pool(estimates, ["key"]).iter_rows(named=True)
    # Within 1 and between 1 give a variance of 7/3, on 6.125 degrees of freedom.
    assert (varying["mean"], varying["se"]) == pytest.approx((2, (7 / 3) ** 0.5))
    assert varying["high"] == pytest.approx(2 + 2.435 * (7 / 3) ** 0.5, abs=0.002)
    assert steady["low"] == pytest.approx(5 - 1.96 * 2, abs=0.001)
    assert (partial["mean"], partial["low"]) == (None, None)


def test_one_imputation_is_refused(tmp_path):
    with pytest.raises(OmopstackError, match="--imputations must be from 2"):
        icu_study(tmp_path, imputations=1)
