"""Against FeatureExtraction's own results, and on data sets as they are published."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from omopstack.databases import load_sql
from omopstack.spec.covariates import FLAGS, CovariateSettings
from tests.covariates.common import (
    DATASETS,
    ENGINES,
    ENTRY,
    Reference,
    covariates_of,
    entries_of,
    long_table,
    opened,
    server_for,
)

ANALYSIS = pl.col("covariate_id") % 1000
# Synthea27Nj has no concept_ancestor and no drug_era. These analyses need one of them.
NEED_HIERARCHY_OR_DRUG_ERAS = [209, 210, 212, 402, 407, 410, 412, 413, 904, 908]


def expected_table(reference, name):
    by_postgres = reference.folder / f"features_{name}_postgres/covariates.parquet"
    table = pl.read_parquet(by_postgres) if by_postgres.exists() else reference.read(f"features_{name}/covariates")
    return table.filter(pl.col("covariate_value") != 0).sort(*ENTRY, "covariate_id")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dataset", DATASETS)
def test_covariates_equal_feature_extractions(shared, request, dataset, engine):
    reference = Reference(shared, dataset)
    with opened(reference.data, server_for(engine, request)) as db:
        entries = entries_of(db, reference.target)
        for name, settings in reference.settings["covariateSettings"].items():
            expected = expected_table(reference, name)
            if dataset == "synthea27nj":  # With no hierarchy, FeatureExtraction's exclusions did nothing.
                settings |= {"excludedCovariateConceptIds": []}
            covariates = covariates_of(db, entries, settings)
            ours = long_table(entries, covariates)
            if dataset == "synthea27nj":
                differs = ANALYSIS.is_in(NEED_HIERARCHY_OR_DRUG_ERAS)
                assert ours.filter(ANALYSIS == 410).height > 0 and expected.filter(ANALYSIS == 410).is_empty()
                ours, expected = ours.filter(~differs), expected.filter(~differs)
            assert_frame_equal(ours, expected, check_exact=True)
            theirs = reference.read(f"features_{name}/covariate_ref").select(
                "covariate_id", "analysis_id", "concept_id"
            )
            both = covariates.ref.join(theirs, on="covariate_id")
            assert both.height and both.filter(pl.col("concept_id") != pl.col("concept_id_right")).is_empty()
            assert both["analysis_id"].equals(both["analysis_id_right"])


def test_flags_have_feature_extractions_ids(shared):
    reference = Reference(shared, "edge")
    for name in ("default", "custom"):
        analyses = reference.read(f"features_{name}/analysis_ref")
        assert [FLAGS[flag] for flag in analyses["analysis_name"]] == analyses["analysis_id"].to_list()


def test_published_synthea_zip_equals_its_parquet_copy(shared):
    reference, tables = Reference(shared, "synthea27nj"), []
    for source in (reference.data, shared / "data/omop/Synthea27Nj_5.4.zip"):
        with opened(source) as db:
            entries = entries_of(db, reference.target)
            tables.append(long_table(entries, covariates_of(db, entries, dict.fromkeys(FLAGS, True))))
    assert_frame_equal(*tables, check_exact=True)


def test_published_mimic_zip_gives_conditions_and_drugs(shared):
    with opened(shared / "data/omop/mimic_iv_demo_5.3.zip") as db:
        target = db.fetch(
            "SELECT person_id AS subject_id, max(visit_start_date) AS cohort_start_date,"
            " max(visit_end_date) AS cohort_end_date FROM @visit_occurrence v GROUP BY person_id"
        )
        entries = entries_of(db, target)
        covariates = covariates_of(db, entries, CovariateSettings.default())
        eras = db.fetch("SELECT * FROM @condition_era c").join(
            entries.table, left_on="person_id", right_on="subject_id"
        )
    assert entries.table.height == 100 and entries.table["subject_id"].min() < -(2**62)
    assert {1, 3, 210, 410, 502, 602} <= set(covariates.ref["analysis_id"])
    index = pl.col("cohort_start_date")
    recent = eras.filter(
        pl.col("condition_era_start_date") <= index,
        pl.col("condition_era_end_date") >= index - pl.duration(days=365),
        pl.col("condition_concept_id") != 0,
    )
    ours = long_table(entries, covariates).filter(ANALYSIS == 210)
    assert ours.height == recent.n_unique(["person_id", "condition_concept_id"])
    assert any(": concept_ancestor is empty" in note for note in covariates.notes)
    assert any(": measurement is absent" in note for note in covariates.notes)


@pytest.mark.parametrize("dataset", ["gibleed", "synthea27nj"])
def test_derived_condition_eras_equal_the_published_ones(shared, dataset):
    columns = "person_id, condition_concept_id, condition_era_start_date, condition_era_end_date"
    with opened(shared / "data/omop" / dataset) as db:
        derived = db.fetch(f"SELECT {columns} FROM (\n{load_sql('eras/condition_era')}) c")
        published = db.fetch(f"SELECT {columns} FROM @condition_era c WHERE condition_concept_id <> 0")
    assert_frame_equal(derived, published, check_row_order=False)
