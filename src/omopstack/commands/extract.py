"""`extract`: patient-level tables for the site's own use."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from omopstack.commands.inputs import Inputs, StrPath, load_inputs
from omopstack.commands.workspace import workspace
from omopstack.covariates import Covariates, build_covariates
from omopstack.databases import connect
from omopstack.extraction import select_people
from omopstack.files import replacing, write_text
from omopstack.limits import Limits
from omopstack.progress import log
from omopstack.spec.databases import DatabaseSpec

BLOCK_ENTRIES = 10_000
LONG = pa.schema(
    {
        "subject_id": pa.int64(),
        "cohort_start_date": pa.date32(),
        "covariate_id": pa.int64(),
        "covariate_value": pa.float64(),
    }
)


def extract(
    study: StrPath, databases: StrPath, out: StrPath, *, jobs: int | None = None, memory_limit: str | None = None
) -> dict[str, dict[str, pl.LazyFrame]]:
    """Writes each database's tables under `out/<database>/`, and returns scans of them by database and table."""
    inputs = load_inputs(study, databases)
    with workspace(Path(out), inputs.databases, jobs, memory_limit) as limits:
        inputs.preflight(limits, [inputs.study.covariate_settings])
        return {spec.name: _extract(inputs, spec, Path(out) / spec.name, limits) for spec in inputs.databases}


def _extract(inputs: Inputs, database: DatabaseSpec, folder: Path, limits: Limits) -> dict[str, pl.LazyFrame]:
    study = inputs.study
    with connect(database, limits) as db:
        selection = select_people(db, study, inputs.definitions)
        covariates = build_covariates(db, selection.entries, study.covariate_settings, limits)
    for note in covariates.notes:
        log.warning("%s", note)

    populations = selection.populations.items()
    tables = {
        "cohorts": pl.concat(
            rows.select(pl.lit(name).alias("cohort"), pl.all()) for name, rows in selection.cohorts.items()
        ),
        "covariate_ref": covariates.ref,
        "population": pl.concat(
            found.table.select(
                pl.lit(name).alias("outcome"), "subject_id", "cohort_start_date", "outcome_count", "time_at_risk"
            )
            for name, found in populations
        ),
    }
    for name, table in tables.items():
        with replacing(folder / f"{name}.parquet", private=True) as draft:
            pq.write_table(table.to_arrow(compat_level=pl.CompatLevel.oldest()), draft, compression="zstd")
    with replacing(folder / "covariates.parquet", private=True) as draft, pq.ParquetWriter(draft, LONG) as writer:
        for block in _long_blocks(selection.entries.table, covariates):
            writer.write_table(block)
    write_text(folder / "attrition.csv", selection.attrition().write_csv(), private=True)
    scans = {name: pl.scan_parquet(folder / f"{name}.parquet", glob=False) for name in (*tables, "covariates")}
    return scans | {"attrition": pl.scan_csv(folder / "attrition.csv", glob=False)}


def _long_blocks(entries: pl.DataFrame, covariates: Covariates) -> Iterator[pa.Table]:
    matrix, people, dates = (
        covariates.matrix,
        entries["subject_id"].to_numpy(),
        entries["cohort_start_date"].to_physical().to_numpy(),
    )
    for start in range(0, len(entries), BLOCK_ENTRIES):
        rows, bounds = slice(start, start + BLOCK_ENTRIES), matrix.indptr[start : start + BLOCK_ENTRIES + 1]
        values, each = slice(bounds[0], bounds[-1]), np.diff(bounds)
        columns = (
            np.repeat(people[rows], each),
            np.repeat(dates[rows], each),
            covariates.ids[matrix.indices[values]],
            matrix.data[values],
        )
        yield pa.table(list(map(pa.array, columns)), names=LONG.names).cast(LONG)
