"""Small CDMs on either engine, and results in a form that is easy to compare."""

import json
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from omopstack.covariates import build_covariates
from omopstack.databases import cdm, connect
from omopstack.limits import Limits
from omopstack.population import select_entries
from omopstack.spec.covariates import CovariateSettings
from omopstack.spec.databases import DatabaseSpec
from omopstack.spec.population import RestrictSettings

ENGINES = ["duckdb", "postgresql"]
DATASETS = ["edge", "gibleed", "synthea27nj"]
ENTRY = ["subject_id", "cohort_start_date"]
TYPES = {"BIGINT": pl.Int64, "INTEGER": pl.Int32, "DOUBLE PRECISION": pl.Float64, "DATE": pl.Date, "VARCHAR": pl.String}


def day(number):
    return date(2020, 6, 15) + timedelta(number)


def frame(columns, rows):
    return pl.DataFrame(rows, {column: TYPES[cdm.KINDS[column]] for column in columns.split()}, orient="row")


def cohort(rows):
    return frame("subject_id cohort_start_date cohort_end_date", rows)


@contextmanager
def opened(source, postgres=None):
    """`source` is a path, a dict of frames or a spec. It is copied into `postgres`, if that is given."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        if postgres:
            spec = postgres.load(source)
        elif isinstance(source, DatabaseSpec):
            spec = source
        elif isinstance(source, dict):
            for table, rows in source.items():
                rows.write_parquet(folder / f"{table}.parquet")
            spec = DatabaseSpec(name="site", source=name)
        else:
            spec = DatabaseSpec(name="site", source=str(source))
        with connect(spec, Limits(folder / ".scratch", jobs=1)) as db:
            yield db


def server_for(engine, request):
    return request.getfixturevalue("postgres") if engine == "postgresql" else None


def entries_of(db, target, **restrict):
    return select_entries(db, target, RestrictSettings(**restrict), None, seed=1)


def covariates_of(db, entries, settings, jobs=1):
    return build_covariates(db, entries, CovariateSettings.model_validate(settings), Limits(Path(), jobs))


def long_table(entries, covariates):
    cells = covariates.rows.block().tocoo()
    return (
        entries.table.select(ENTRY)[cells.row]
        .with_columns(covariate_id=covariates.ids[cells.col], covariate_value=cells.data.astype(float))
        .sort(*ENTRY, "covariate_id")
    )


class Reference:
    """What PatientLevelPrediction and FeatureExtraction gave for one data set."""

    def __init__(self, shared, dataset):
        self.data = shared / "data/omop" / dataset
        self.folder = shared / "reference/plp" / dataset
        self.settings = json.loads((self.folder / "settings.json").read_text())
        self.target, self.outcome = (self.read("cohort").filter(cohort_definition_id=number) for number in (1, 2))

    def read(self, name):
        return pl.read_parquet(self.folder / f"{name}.parquet")
