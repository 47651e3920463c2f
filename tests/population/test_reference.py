import polars as pl
import pytest
from polars.testing import assert_frame_equal

from omopstack.population import study_population
from omopstack.spec.population import PopulationSettings
from tests.covariates.common import DATASETS, ENGINES, ENTRY, Reference, entries_of, opened, server_for


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dataset", DATASETS)
def test_populations_equal_plps(shared, request, dataset, engine):
    reference = Reference(shared, dataset)
    tables = {table: pl.read_parquet(reference.data / f"{table}.parquet") for table in ("person", "observation_period")}
    with opened(tables, server_for(engine, request)) as db:
        entries = entries_of(db, reference.target)
    ours = [*ENTRY, "days_observed_before", "days_in_cohort", "days_observed_after", "age", "gender_concept_id"]
    assert entries.table.select(ours).rows() == reference.read("plp_cohorts").drop("row_id", "target_id").rows()

    for name, settings in reference.settings["populationSettings"].items():
        population = study_population(entries, reference.outcome, PopulationSettings(**settings))
        expected = reference.read(f"population/{name}").drop("days_to_event").sort(ENTRY)
        assert_frame_equal(population.table.drop("row"), expected)
        assert_frame_equal(entries.table.select(ENTRY)[population.table["row"]], expected.select(ENTRY))
        attrition = pl.read_csv(reference.folder / f"population/{name}_attrition.csv")
        assert population.attrition.drop("description").rows() == attrition.drop("outcome_id", "description").rows()
