"""The study's stays, with their two outcomes and 22 predictors."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from omopstack.databases import Database, load_sql
from omopstack.errors import OmopstackError

# Intensive care, its two older codes, and medical, surgical, trauma and coronary units.
ICU_CONCEPTS = (32037, 581382, 581379, 40481392, 4305366, 763903, 4149943)
LABS = {
    "bicarbonate": "bicarbonate (mEq/L)",
    "creatinine": "creatinine (mg/dL)",
    "chloride": "chloride (mEq/L)",
    "haemoglobin": "haemoglobin (g/dL)",
    "platelets": "platelet count (1000/uL)",
    "potassium": "potassium (mEq/L)",
    "ptt": "partial thromboplastin time (s)",
    "inr": "international normalised ratio",
    "prothrombin_time": "prothrombin time (s)",
    "white_cells": "white cell count (1000/uL)",
}
VITALS = {
    "heart_rate": "heart rate (/min)",
    "systolic_bp": "systolic blood pressure (mmHg)",
    "diastolic_bp": "diastolic blood pressure (mmHg)",
    "respiratory_rate": "respiratory rate (/min)",
    "temperature": "temperature (Celsius)",
    "spo2": "oxygen saturation (%)",
    "glucose": "glucose (mg/dL)",
}
PREDICTORS = ("age", "male", "admitted_before", "emergency", "white", *LABS, *VITALS)
OUTCOMES = ("long_stay", "kidney_injury")

_STAY = ["person_id", "visit_occurrence_id"]
_length = pl.col("exit_time") - pl.col("entry_time")
_egfr = (
    175
    * pl.col("baseline") ** -1.154
    * pl.col("age") ** -0.203
    * pl.when("male").then(1.0).when(~pl.col("male")).then(0.742)
    * pl.when("black").then(1.212).otherwise(1.0)
)
_CRITERIA = {
    "Has times of entry and exit": _length.is_not_null(),
    "Aged 18 or over": pl.col("age") >= 18,
    "Stayed over 24 hours": _length > timedelta(days=1),
    "Survived the admission": ~pl.col("died"),
    "Baseline eGFR known and at least 60": _egfr >= 60,
    "Creatinine measured from 24 to 72 hours": pl.col("follow_up").is_not_null(),
}


def read_cohort(db: Database, icu_concepts: Sequence[int] = ICU_CONCEPTS) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row per included stay, sorted by its ids, and the number of stays left after each criterion."""
    _require_tables(db)
    concepts = pl.DataFrame({"concept_id": icu_concepts}, {"concept_id": pl.Int64})
    first_stays = load_sql("icu/stays")
    stays = db.fetch(first_stays, icu_concepts=concepts)
    with db.hash_joins():
        values = db.fetch(db.render(load_sql("icu/measurements"), stays=f"({first_stays}\n)"), icu_concepts=concepts)

    creatinine = values.filter(name="creatinine").select(*_STAY, baseline="lowest", follow_up="highest_later")
    means = values.group_by(_STAY).agg(
        pl.col("mean").filter(pl.col("name") == name).first().alias(name) for name in LABS | VITALS
    )
    stays = stays.join(creatinine, _STAY, "left").join(means, _STAY, "left").with_columns(age=_age()).sort(_STAY)
    attrition = [("First intensive care stay of an admission", len(stays))]
    for description, criterion in _CRITERIA.items():
        stays = stays.filter(criterion)
        attrition.append((description, len(stays)))

    # Values come in steps of 0.1, so a rise of exactly 0.3 is common and must not hang on binary rounding.
    threshold = pl.min_horizontal(1.5 * pl.col("baseline"), pl.col("baseline") + 0.3)
    cohort = stays.with_columns(
        white=pl.col("ethnicity") == "White",
        long_stay=_length >= timedelta(days=5),
        kidney_injury=pl.col("follow_up") - threshold > 1e-4,
    ).select(*_STAY, "ethnicity", *PREDICTORS, *OUTCOMES)
    return cohort, pl.DataFrame(attrition, ["step", "stays"], orient="row")


def _age() -> pl.Expr:
    """Years at entry. MIMIC-III shifts the births of people over 89 by centuries: they count as 89."""
    month = pl.when(pl.col("month_of_birth").is_between(1, 12)).then("month_of_birth")
    day = pl.when(month.is_not_null()).then(pl.col("day_of_birth").clip(1, 31).fill_null(15)).otherwise(1)
    from_parts = pl.datetime(pl.col("year_of_birth").clip(1, 9999), month.fill_null(7), 1) + pl.duration(days=day - 1)
    birth = pl.coalesce("birth_datetime", from_parts)
    years = (pl.col("entry_time") - birth).dt.total_seconds() / (86_400 * 365.242)
    return pl.when(years > 120).then(89.0).otherwise(years)


def _require_tables(db: Database) -> None:
    needed = {
        "visit_occurrence": ["visit_occurrence_id"],
        "visit_detail": ["visit_occurrence_id", "visit_detail_start_datetime", "visit_detail_end_datetime"],
        "measurement": ["measurement_datetime", "value_as_number"],
    }
    problems = []
    for table, columns in needed.items():
        if not db.has_rows(table):
            problems.append(f"{db.name}: the table {table} is missing or empty. The ICU study needs it: load its rows.")
        for column in sorted(set(columns) & set(db.absent_columns(table))):
            problems.append(f"{db.name}: the table {table} has no column {column}. The ICU study needs it: add it.")
    if problems:
        raise OmopstackError(*problems)
