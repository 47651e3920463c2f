import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omopstack.cohorts import read_definition
from omopstack.commands.import_study import import_study
from omopstack.errors import OmopstackError
from omopstack.spec.covariates import CovariateSettings
from omopstack.spec.population import PopulationSettings
from omopstack.spec.reading import load_study

ATLAS = {"PrimaryCriteria": {}}


def design(**changes):
    return {"targetId": 1, "outcomeId": 2} | changes


def imported(folder, data):
    (folder / "in.json").write_text(json.dumps(data))
    result = import_study(folder / "in.json", folder / "out")
    return load_study(result.study), "\n".join(result.left_behind), result


def strategus(designs, *titles):
    cohorts = [
        {"cohortId": id_, "cohortName": title, "cohortDefinition": json.dumps(ATLAS)}
        for id_, title in enumerate(titles, 1)
    ]
    module = {"module": "PatientLevelPredictionModule", "settings": {"modelDesignList": designs}}
    return {"sharedResources": [{"cohortDefinitions": cohorts}], "moduleSpecifications": [module]}


def leaf_keys(value):
    for key, inner in value.items() if isinstance(value, dict) else ():
        nested = [part for part in (inner if isinstance(inner, list) else [inner]) if isinstance(part, dict)]
        yield from (leaf for part in nested for leaf in leaf_keys(part)) if nested else [key]


@pytest.mark.parametrize("dataset", ["edge", "gibleed", "synthea27nj"])
def test_every_setting_of_a_plp_design_is_carried_over_or_named(shared, tmp_path, dataset):
    original = json.loads((shared / "reference/plp" / dataset / "modelDesign.json").read_text())
    study, notes, result = imported(tmp_path, original)
    assert (study.target.cohort_id, [outcome.cohort_id for outcome in study.outcomes]) == (1, [2])
    assert study.covariate_settings == CovariateSettings.model_validate(original.pop("covariateSettings"))
    assert study.population_settings == PopulationSettings.model_validate(original.pop("populationSettings"))
    assert (study.sample_size, study.seed) == (None, original["splitSettings"].pop("seed"))
    for block in original.keys() - {"targetId", "outcomeId", "restrictPlpDataSettings", "attr_class"}:
        (note,) = [note for note in result.left_behind if note.startswith(f"{block}:")]
        for key in set(leaf_keys(original[block])) - {"attr_class", "serialized_code"}:
            assert f"{key.removeprefix('attr_')} = " in note
    assert "tuningMetric.fun (R code)" in notes
    assert all(note in (tmp_path / "out/import-notes.txt").read_text() for note in result.left_behind)


def test_a_strategus_specification(shared, tmp_path):
    original = json.loads((shared / "reference/strategus/analysisSpecifications.json").read_text())
    study, notes, result = imported(tmp_path, original)
    assert (study.target.cohort_id, study.target.title) == (1002, "Celecoxib: first event with 365 prior obs")
    (outcome,) = study.outcomes
    assert (outcome.name, outcome.title) == ("gi_bleed", "GI bleed")
    definition = original["sharedResources"][0]["cohortDefinitions"][2]["cohortDefinition"]
    assert json.loads(outcome.definition.read_text()) == json.loads(definition)
    assert read_definition(outcome).name == "gi_bleed"
    assert study.population_settings.min_time_at_risk == 1
    assert [load_study(path).target.cohort_id for path in result.studies] == [1002, 1003]
    for words in ("study-2.json", "subset of cohort 1", "negativeControlOutcomes", "2 (Diclofenac)"):
        assert words in notes
    assert all(module["module"] in notes for module in original["moduleSpecifications"])


def test_omitted_settings_take_plps_defaults(tmp_path):
    study, _, _ = imported(tmp_path, design())
    population = study.population_settings
    assert (population.first_exposure_only, population.washout_period) == (False, 0)
    assert (population.require_time_at_risk, population.min_time_at_risk, study.sample_size) == (True, 364, None)
    assert study.covariate_settings == CovariateSettings.default()


def test_restrictions_are_carried_over_and_unknown_keys_named(tmp_path):
    restrictions = {"studyStartDate": "20100101", "washoutPeriod": 30, "sampleSize": 1e5, "novel": 1}
    covariates = {"useDemographicsAge": True, "FutureFlag": True}
    study, notes, _ = imported(
        tmp_path,
        design(
            restrictPlpDataSettings=restrictions, covariateSettings=covariates, populationSettings={"x": 2}, extra=3
        ),
    )
    kept = study.restrict_plp_data_settings
    assert (str(kept.study_start_date), kept.washout_period, study.sample_size) == ("2010-01-01", 30, 100_000)
    assert study.covariate_settings.analysis_ids == [2]
    assert all(words in notes for words in ("novel = 1", "FutureFlag = true", "x = 2", "extra: "))


def test_covariate_blocks_merge_only_where_their_meaning_stays(tmp_path):
    blocks = [
        {"attr_fun": "getCohortCovariateData", "cohortId": 9},
        {"DrugEraLongTerm": True, "longTermStartDays": -700, "shortTermStartDays": -30},
        {"ConditionEraShortTerm": True, "longTermStartDays": -365, "shortTermStartDays": -7},
        {"MeasurementLongTerm": True},
        {"DemographicsGender": True, "excludedCovariateConceptIds": 8507},
    ]
    study, notes, _ = imported(tmp_path, design(covariateSettings=blocks))
    settings = study.covariate_settings
    assert settings.analysis_ids == [204, 402]
    assert (settings.long_term_start_days, settings.short_term_start_days) == (-700, -7)
    assert all(words in notes for words in ("getCohortCovariateData", "MeasurementLongTerm", "DemographicsGender"))


def test_designs_are_grouped_by_all_that_a_study_has_once(tmp_path):
    designs = [
        design(splitSettings={"seed": 4}),
        design(populationSettings={"riskWindowEnd": 30}),
        design(outcomeId=3, splitSettings={"seed": 5}),
        design(modelSettings={"fitFunction": "fitXgboost"}),
        design(outcomeId=1),
        design(covariateSettings={"DemographicsAge": True}),
        design(targetId=3),
    ]
    study, notes, result = imported(tmp_path, {"plpVersion": "6", "analyses": designs})
    assert ([outcome.cohort_id for outcome in study.outcomes], study.seed) == ([2, 3, 1], 4)
    assert len({load_study(path).name for path in result.studies}) == 4
    for words in ("study-4.json", "one seed. Not used: 5", '"fitXgboost". (Design 4.)', "plpVersion"):
        assert words in notes


def test_cohort_definitions_saved_as_a_data_frame(tmp_path):
    table = {"cohortId": [1, 2], "cohortName": ["A", "B"], "json": [json.dumps(ATLAS), "{}"], "attr_class": "df"}
    study, _, _ = imported(tmp_path, {"analyses": [design()], "cohortDefinitions": table})
    assert (study.target.definition.name, study.outcomes[0].name, study.outcomes[0].cohort_id) == ("a.json", "b", 2)


def test_any_title_gives_a_safe_name_of_its_own(tmp_path):
    titles = ["../../Évil: name", "évil name", "CON", "抑郁症", "x" * 500, "x" * 501, "two\nlines \ud800"]
    study, _, _ = imported(tmp_path, strategus([design(outcomeId=id_) for id_ in range(2, 8)], *titles))
    assert [cohort.name for cohort in study.cohorts][:4] == ["evil_name", "evil_name-2", "cohort_3", "cohort_4"]
    assert [cohort.title for cohort in study.cohorts][:4] == titles[:4]
    assert {cohort.definition for cohort in study.cohorts} == set((tmp_path / "out/cohorts").iterdir())


def test_keeps_the_users_files(tmp_path):
    _, _, result = imported(tmp_path, design())
    assert imported(tmp_path, design())[2] == result
    result.study.write_text("mine")
    with pytest.raises(OmopstackError, match=r"study\.json: is already there"):
        imported(tmp_path, strategus([design()], "A", "B"))
    assert result.study.read_text() == "mine" and not (tmp_path / "out/cohorts").exists()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (ATLAS, "holds no PLP model design"),
        ({"moduleSpecifications": [{"module": "CohortMethodModule"}]}, "holds no PLP model design"),
        ([design(), {"targetId": 1}], r"\$\[1\]\.outcomeId: is required"),
        (design(populationSettings={"washoutPeriod": -1}), r"\$\.populationSettings\.washoutPeriod"),
        ([design()] * 2001, "over the limit"),
        ({"analyses": [design()], "cohortDefinitions": [{"id": 1, "json": "{"}]}, "cohort 1.*not valid JSON"),
    ],
)
def test_says_what_is_wrong_and_writes_nothing(tmp_path, data, message):
    with pytest.raises(OmopstackError, match=message):
        imported(tmp_path, data)
    assert not (tmp_path / "out").exists()


KEYS = ["covariateSettings", "populationSettings", "restrictPlpDataSettings", "splitSettings", "modelSettings"]
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["seed", "sampleSize", "Dcsi", "attr_fun", "endDays", "x"]), inner)
    ),
    max_leaves=5,
)


@given(key=st.sampled_from(KEYS), value=ANYTHING)
def test_any_block_gives_a_study_that_loads_or_a_message(tmp_path_factory, key, value):
    folder = tmp_path_factory.mktemp("any")
    (folder / "in.json").write_text(json.dumps(design(**{key: value})))
    with contextlib.suppress(OmopstackError):
        import_study(folder / "in.json", folder / "out")
    assert not (folder / "out").exists() or load_study(folder / "out/study.json").target.cohort_id == 1
