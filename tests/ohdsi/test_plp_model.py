import json
import shutil

import numpy as np
import polars as pl
import pytest
from scipy.special import logit

from omopstack.errors import OmopstackError
from omopstack.ohdsi.plp_model import is_plp_model, read_plp_model
from omopstack.spec.covariates import CovariateSettings

ENTRY = ["subject_id", "cohort_start_date"]
SMOKING = {"analysisId": 639, "attr_fun": "getSmokingCovariateData"}


@pytest.fixture
def folder(shared, tmp_path):
    return copy_of(shared, "gibleed", tmp_path)


def copy_of(shared, dataset, tmp_path):
    (target := tmp_path / "model").mkdir()
    for path in (shared / "reference/plp" / dataset / "plp/model").iterdir():
        shutil.copyfile(path, target / path.name)
    return target


def edit(path, change):
    data = json.loads(path.read_text())
    change(data)
    path.write_text(json.dumps(data))


def assert_same(first, second, tolerance=0.0):
    assert first.intercept == second.intercept and first.covariate_settings == second.covariate_settings
    np.testing.assert_array_equal(first.ids, second.ids)
    np.testing.assert_allclose(first.coefficients, second.coefficients, rtol=0, atol=tolerance)


def error_in_log_odds(model, reference, features):
    weights = pl.DataFrame({"covariate_id": model.ids, "weight": model.coefficients})
    terms = pl.read_parquet(reference / features / "covariates.parquet").join(weights, on="covariate_id")
    sums = terms.group_by(ENTRY).agg(total=(pl.col("weight") * pl.col("covariate_value")).sum())
    scored = pl.read_parquet(reference / "plp/predictions.parquet").filter(pl.col("evaluation_type") != "CV")
    scored = scored.join(sums, on=ENTRY, how="left")
    assert len(scored) > 100
    return np.abs(model.intercept + scored["total"].fill_null(0).to_numpy() - logit(scored["value"].to_numpy())).max()


@pytest.mark.parametrize(
    ("dataset", "features"),
    [("gibleed", "features_default"), ("synthea27nj", "features_default"), ("edge", "features_default_postgres")],
)
def test_risks_are_plps_to_the_rounding_of_the_intercept(shared, dataset, features):
    reference = shared / "reference/plp" / dataset
    model = read_plp_model(reference / "plp")
    assert error_in_log_odds(model, reference, features) < 0.5e-4
    assert (np.diff(model.ids) > 0).all() and model.coefficients.all() and len(model.names) == len(model.ids)
    assert (model.target_id, model.outcome_id, model.database) == (1, 2, dataset)
    assert model.covariate_settings == CovariateSettings.default()


def test_reads_what_the_model_says_of_itself(shared):
    model = read_plp_model(shared / "reference/plp/edge/plp/model")
    assert model.auc == 0.6755
    assert dict(zip(model.ids, model.names, strict=True))[1904] == "CHADS2VASc"
    assert model.population_settings.require_time_at_risk and not model.population_settings.first_exposure_only


def with_coded_values(shared, tmp_path):
    """The model trained on DuckDB, given a beta of 1 for each concept with a coded value."""
    folder = copy_of(shared, "edge", tmp_path)
    table = pl.read_csv(folder / "covariateImportance.csv", null_values="NA", infer_schema_length=None)
    fit = json.loads((folder / "model.json").read_text())
    coded = table.filter(pl.col("analysisId").is_in([714, 716, 806, 808]))
    coded = coded.filter(pl.col("covariateId").cast(pl.String).is_in(fit["coefficients"]["covariateIds"]))
    fit["coefficients"] = {"covariateIds": coded["covariateId"].to_list(), "betas": [1] * len(coded)}
    (folder / "model.json").write_text(json.dumps(fit))
    return folder, coded


def test_ids_of_coded_values_become_those_of_postgresql(shared, tmp_path):
    folder, coded = with_coded_values(shared, tmp_path)
    expected = pl.read_parquet(shared / "reference/plp/edge/features_default_postgres/covariate_ref.parquet").join(
        coded,
        left_on=["analysis_id", "concept_id", "value_as_concept_id"],
        right_on=["analysisId", "conceptId", "valueAsConceptId"],
    )
    assert len(expected) == len(coded) and set(expected["covariate_id"]) != set(coded["covariateId"])
    assert read_plp_model(folder).ids.tolist() == sorted(expected["covariate_id"])
    (folder / "covariateImportance.csv").unlink()
    with pytest.raises(OmopstackError, match="must give the conceptId and valueAsConceptId"):
        read_plp_model(folder)


def test_knows_a_model_folder(folder, tmp_path):
    assert is_plp_model(folder) and is_plp_model(tmp_path)
    assert not is_plp_model(tmp_path / "absent") and not is_plp_model(folder / "model.json")
    with pytest.raises(OmopstackError, match="holds no PLP model"):
        read_plp_model(tmp_path / "absent")


def test_takes_the_table_as_windows_saves_it_or_does_without(folder):
    expected, table = read_plp_model(folder), folder / "covariateImportance.csv"
    table.write_bytes(table.read_bytes().replace(b"Osteoarthritis", b"37\xb0").replace(b"\n", b"\r\n"))
    assert_same(read_plp_model(folder), expected)
    table.unlink()
    assert_same(read_plp_model(folder), expected, 0.5e-4)


def test_a_beta_changed_in_the_json_counts_as_it_does_in_plp(folder):
    def recalibrate(fit):
        fit["coefficients"]["betas"][fit["coefficients"]["covariateIds"].index("80180210")] = 3

    edit(folder / "model.json", recalibrate)
    model = read_plp_model(folder)
    assert model.coefficients[model.ids == 80180210] == 3


def test_a_lasso_that_kept_nothing(folder):
    edit(folder / "model.json", lambda fit: fit.update(coefficients={"betas": -2, "covariateIds": "(Intercept)"}))
    (folder / "covariateImportance.csv").write_text('""\n')
    model = read_plp_model(folder)
    assert (model.intercept, len(model.ids), model.names) == (-2, 0, ())


def test_a_custom_block_that_the_lasso_did_not_use_does_no_harm(folder):
    expected = read_plp_model(folder)
    edit(folder / "modelDesign.json", lambda d: d.update(covariateSettings=[SMOKING, d["covariateSettings"]]))
    assert_same(read_plp_model(folder), expected)


def serialized(value):
    """As jsonlite's serializeJSON."""
    if value is None:
        return {"type": "NULL"}
    if isinstance(value, dict):
        plain = {key: inner for key, inner in value.items() if not key.startswith("attr_")}
        attributes = {key.removeprefix("attr_"): serialized(value[key]) for key in value.keys() - plain.keys()}
        attributes["names"] = serialized(list(plain))
        return {"type": "list", "attributes": attributes, "value": [serialized(inner) for inner in plain.values()]}
    values = value if isinstance(value, list) else [value]
    return {
        "type": "character" if values and isinstance(values[0], str) else "double",
        "attributes": {},
        "value": values,
    }


def test_the_layout_of_plp_5(folder):
    expected = read_plp_model(folder)
    files = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}
    design, fit = files.pop("modelDesign"), files["model"]
    files["settings"] = files.pop("preprocessing") | {k: design[k] for k in ("covariateSettings", "populationSettings")}
    files["trainDetails"] = {"cohortId": 5, "outcomeId": 6, "hyperParamSearch": {"fold_auc1": 0.5, "fold_auc2": 1}}
    fit["coefficients"] = dict(zip(fit["coefficients"]["covariateIds"], fit["coefficients"]["betas"], strict=True))
    for path in folder.glob("*.json"):
        path.unlink()
    for name, data in files.items():
        (folder / f"{name}.json").write_text(json.dumps(serialized(data)))
    model = read_plp_model(folder)
    assert_same(model, expected)
    assert (model.target_id, model.outcome_id, model.auc, model.database) == (5, 6, 0.75, None)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("attributes", lambda d: d.update(predictionFunction="predictXgboost"), "predictXgboost. Only lasso"),
        ("model", lambda d: d.update(modelType="cox"), "is cox, not logistic"),
        ("model", lambda d: d.update(modelStatus="ILL CONDITIONED"), "could not fit"),
        ("model", lambda d: d["coefficients"]["betas"].pop(), "one beta for each"),
        ("model", lambda d: d["coefficients"]["betas"].__setitem__(1, "NaN"), r"betas\[1\]"),
        ("model", lambda d: d["coefficients"]["covariateIds"].__setitem__(1, "9" * 30), r"covariateIds\[1\]"),
        ("preprocessing", lambda d: d.update(featureEngineering={"a": {"funct": "splines"}}), "made by R code"),
        ("preprocessing", lambda d: d["tidyCovariates"]["normFactors"].update(covariateId=1, maxValue=1), "no divisor"),
        ("modelDesign", lambda d: d["covariateSettings"].update(temporal=True), "cannot build"),
        ("modelDesign", lambda d: d["covariateSettings"].update(CharlsonIndex=False), "covariate 1901"),
        ("modelDesign", lambda d: d["covariateSettings"].update(endDays="x"), r"\$\.covariateSettings\.endDays"),
        (
            "modelDesign",
            lambda d: d.update(covariateSettings=[d["covariateSettings"], SMOKING | {"analysisId": 210}]),
            "getSmokingCovariateData",
        ),
    ],
)
def test_refuses_what_it_would_score_wrongly(folder, file, change, message):
    edit(folder / f"{file}.json", change)
    with pytest.raises(OmopstackError, match=rf"{file}\.json: .*{message}"):
        read_plp_model(folder)


@pytest.mark.parametrize("name", ["model.json", "preprocessing.json", "modelDesign.json", "covariateImportance.csv"])
@pytest.mark.parametrize("length", [0, 30, 400])
def test_names_a_file_that_is_cut_off(folder, name, length):
    (folder / name).write_bytes((folder / name).read_bytes()[:length])
    with pytest.raises(OmopstackError, match=f"{name}.*cut off"):
        read_plp_model(folder)


def test_refuses_a_missing_or_huge_file_and_the_rds_format(folder):
    (folder / "preprocessing.json").unlink()
    with pytest.raises(OmopstackError, match=r"preprocessing\.json: cannot be read"):
        read_plp_model(folder)
    with (folder / "model.json").open("ab") as file:
        file.truncate(70_000_000)
    with pytest.raises(OmopstackError, match="over the limit of 64 MB"):
        read_plp_model(folder)
    (folder / "model.json").rename(folder / "model.rds")
    with pytest.raises(OmopstackError, match="PLP 4 or older"):
        read_plp_model(folder)
