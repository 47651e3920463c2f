"""`check`: every problem at once, then what the study has to work with."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from omopstack.cohorts import cohort_sql
from omopstack.commands.inputs import Inputs, StrPath, load_inputs
from omopstack.commands.workspace import passing_scratch
from omopstack.covariates import covariate_notes, covariate_queries
from omopstack.databases import Database, connect
from omopstack.errors import Problems
from omopstack.extraction import select_people
from omopstack.limits import Limits
from omopstack.sampling import leaves_enough

COUNTS: dict[str, Any] = {
    "database": pl.String,
    "outcome": pl.String,
    "people": pl.Int64,
    "events": pl.Int64,
    "feasible_budgets": pl.List(pl.Int64),
}


@dataclass(frozen=True)
class Check:
    """`counts` are exact, for the site's own eyes. It has rows for each database that has no problem."""

    problems: list[str]
    notes: list[str]
    counts: pl.DataFrame


def check(study: StrPath, databases: StrPath, *, jobs: int | None = None, memory_limit: str | None = None) -> Check:
    """Checks the files and each database. Problems are returned, not raised."""
    problems, notes, counts = Problems(), list[str](), list[tuple]()
    with problems, passing_scratch(None, jobs, memory_limit) as limits:
        inputs = load_inputs(study, databases)
        problems.add(*inputs.faults)
        for database in inputs.databases:
            here = Problems()
            with here, connect(database, limits) as db:
                notes += inputs.inspect(db, here, [inputs.study.covariate_settings])
                if not inputs.faults and not here.found:
                    notes += covariate_notes(db, inputs.study.covariate_settings)
                    counts += (found := _count(db, inputs, limits))
                    if inputs.study.label_budgets and not any(budgets for *_, budgets in found):
                        notes.append(f"{db.name}: no label budget fits its people. Add a smaller one to labelBudgets.")
            problems.add(*here.found)
    return Check(problems.found, list(dict.fromkeys(notes)), pl.DataFrame(counts, COUNTS, orient="row"))


def _count(db: Database, inputs: Inputs, limits: Limits) -> list[tuple]:
    rows = []
    for outcome, population in select_people(db, inputs.study, inputs.definitions, limits).populations.items():
        table = population.table
        people = table["subject_id"].n_unique()
        events = table.filter(pl.col("outcome_count") > 0)["subject_id"].n_unique()
        budgets = [budget for budget in inputs.study.label_budgets if leaves_enough(people, budget)]
        rows.append((db.name, outcome, people, events, budgets))
    return rows


def show_sql(study: StrPath, databases: StrPath) -> pl.DataFrame:
    """`database, title, sql` of every query that reads patient data for this study. None of them is run.

    `@name` stands for ids that are found along the way, such as the sampled people's.
    """
    inputs, rows = load_inputs(study, databases), []
    Problems(*inputs.faults).raise_any()
    with passing_scratch(None, None, None) as limits:
        for database in inputs.databases:
            with connect(database, limits) as db:
                queries = {
                    f"cohort {name}": cohort_sql(db, found, sampled=name != inputs.study.target.name)
                    for name, found in inputs.definitions.items()
                }
                queries |= covariate_queries(db, inputs.study.covariate_settings)
            rows += [(database.name, title, sql) for title, sql in queries.items()]
    return pl.DataFrame(rows, ["database", "title", "sql"], orient="row")
