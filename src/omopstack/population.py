"""Who is studied: the target cohort's entries, and each outcome's population, by PatientLevelPrediction's rules."""

from dataclasses import dataclass

import polars as pl

from omopstack.databases import Database, load_sql
from omopstack.sampling import draw_order
from omopstack.spec.population import PopulationSettings, RestrictSettings

_ENTRY = ("subject_id", "cohort_start_date")
_PERSON = ("year_of_birth", "gender_concept_id", "race_concept_id", "ethnicity_concept_id")
_INDEX, _END = pl.col("cohort_start_date"), pl.col("cohort_end_date")


@dataclass(frozen=True)
class Entries:
    table: pl.DataFrame
    """A row per person and index date, in that order. `days_observed_after` and `days_in_cohort` stop at the study's
    end; `observed_to` and `cohort_end_date` do not."""
    steps: list[tuple[str, int, int]]
    """Each step from the cohort's rows to `table`, with the entries and people left after it."""


@dataclass(frozen=True)
class Population:
    entries: Entries
    at_risk: pl.DataFrame
    """`row` (in `Entries.table`), outcome_count, time_at_risk and survival_time, in four bytes each."""
    attrition: pl.DataFrame
    """description, entries, people and outcomes. The first row counts outcome records at any time, and the others
    entries with an outcome while at risk."""

    @property
    def table(self) -> pl.DataFrame:
        """`at_risk`, with subject_id and cohort_start_date after `row`."""
        who = self.entries.table.select(_ENTRY)[self.at_risk["row"]]
        return self.at_risk.select("row").hstack(who).hstack(self.at_risk.drop("row").cast(pl.Int64))


def entry_queries(db: Database) -> dict[str, str]:
    return {"People and their observation periods": db.render(load_sql("population/people"))}


def select_entries(
    db: Database, target: pl.DataFrame, restrict: RestrictSettings, sample_size: int | None, seed: int
) -> Entries:
    """The entries of `target` that can be studied, for a sample of `sample_size` people."""
    steps: list[tuple[str, int, int]] = []

    def step(description: str, table: pl.DataFrame) -> pl.DataFrame:
        steps.append((description, table.height, table["subject_id"].n_unique()))
        return table

    table = step("Rows of the target cohort", target.with_columns(pl.col("subject_id").cast(pl.Int64)))
    table = table.drop_nulls(_ENTRY).group_by(_ENTRY).agg(_END.max()).with_columns(_END.fill_null(_INDEX))
    step("One entry per person and index date", table)
    if restrict.first_exposure_only:
        table = step("First entry in the cohort", table.group_by("subject_id").agg(_INDEX.min(), _END.min()))

    (query,) = entry_queries(db).values()
    periods = db.fetch(query, subjects=table.select("subject_id").unique())
    people = periods.group_by("subject_id").agg(pl.col(_PERSON).min())
    table = step("In the person table", table.join(people, on="subject_id"))
    table = step("Index date inside an observation period", table.join(_covering(table, periods), on=_ENTRY))
    table = step("Year of birth known", table.drop_nulls("year_of_birth"))

    table = _with_days(table, restrict)
    if start := restrict.study_start_date:
        table = step(f"Index date on or after {start}", table.filter(start <= _INDEX))
    if end := restrict.study_end_date:
        table = step(f"Index date before {end}", table.filter(end > _INDEX))
    if days := restrict.washout_period:
        table = step(f"Observed for {days} days before entry", table.filter(pl.col("days_observed_before") >= days))
    if sample_size is not None and steps[-1][2] > sample_size:
        drawn = draw_order(table["subject_id"].to_numpy(), seed, "sample") < sample_size
        table = step(f"Sample of {sample_size} people", table.filter(drawn))
    return Entries(table.sort(_ENTRY).rechunk(), steps)


def _covering(table: pl.DataFrame, periods: pl.DataFrame) -> pl.DataFrame:
    """Each entry's observation period. Periods that overlap on the index date count as one."""
    return (
        table.select(_ENTRY)
        .join(periods.select("subject_id", "observed_from", "observed_to"), on="subject_id")
        .filter(_INDEX.is_between("observed_from", "observed_to"))
        .group_by(_ENTRY)
        .agg(pl.col("observed_from").min(), pl.col("observed_to").max())
    )


def days_after_index(day: pl.Expr) -> pl.Expr:
    return day.cast(pl.Int32) - _INDEX.cast(pl.Int32)


def _with_days(table: pl.DataFrame, restrict: RestrictSettings) -> pl.DataFrame:
    study_end = pl.lit(restrict.study_end_date, pl.Date)
    return table.select(
        *_ENTRY,
        _END,
        (_INDEX.dt.year() - pl.col("year_of_birth")).cast(pl.Int64).alias("age"),
        pl.col(_PERSON[1:]).fill_null(0).cast(pl.Int64),
        "observed_to",
        days_observed_before=-days_after_index(pl.col("observed_from")),
        days_observed_after=days_after_index(pl.min_horizontal("observed_to", study_end)),
        days_in_cohort=days_after_index(pl.min_horizontal(_END, study_end)),
    )


def study_population(entries: Entries, outcome: pl.DataFrame, settings: PopulationSettings) -> Population:
    """The entries at risk of `outcome`, a cohort whose start dates are the events."""
    table = _with_risk_window(entries.table, settings)
    day, first, last = pl.col("day"), pl.col("first_day"), pl.col("last_day")
    records = (
        outcome.select(pl.col("subject_id").cast(pl.Int64), event_date=_INDEX)
        .unique()
        .join(table, on="subject_id")
        .with_columns(day=days_after_index(pl.col("event_date")))
        .filter(day.is_between(-pl.col("days_observed_before"), pl.col("days_observed_after")))
    )
    events = records.filter(day.is_between(first, last)).group_by("row").agg(pl.len(), day.min())
    prior = records.filter(day > -settings.prior_outcome_lookback, day < first)["row"].unique()
    blank = pl.Series([None], dtype=pl.Int32).new_from_index(0, table.height)
    table = table.with_columns(
        event_days=blank.clone().scatter(events["row"], events["len"]).fill_null(0),
        first_event=blank.clone().scatter(events["row"], events["day"]),
        had_outcome=blank.clone().scatter(prior, 1).is_not_null(),
    )

    is_case = pl.col("event_days") > 0
    kept = pl.lit(True)
    counts = []
    for description, rule in _rules(settings, is_case):
        kept &= rule
        left = table.select("subject_id", is_case=is_case).filter(table.with_columns(kept=kept)["kept"])
        counts.append((description, left.height, left["subject_id"].n_unique(), left["is_case"].sum()))
    counts.insert(0, ("Entries, and outcome records at any time", *counts[0][1:3], records.height))

    population = table.filter(kept).select(
        "row",
        outcome_count=(is_case if settings.binary else pl.col("event_days")).cast(pl.Int32),
        time_at_risk=(last - first + 1).cast(pl.Int32),
        survival_time=(pl.coalesce("first_event", last) - first + 1).cast(pl.Int32),
    )
    return Population(
        entries, population, pl.DataFrame(counts, ["description", "entries", "people", "outcomes"], orient="row")
    )


def _with_risk_window(table: pl.DataFrame, settings: PopulationSettings) -> pl.DataFrame:
    cohort_end = pl.col("days_in_cohort")
    anchors = {"cohort start": cohort_end * 0, "cohort end": cohort_end}
    ends = [anchors[settings.end_anchor] + settings.risk_window_end, pl.col("days_observed_after")]
    if settings.restrict_tar_to_cohort_end and (table["days_in_cohort"] > 0).any():
        ends.append(cohort_end)
    return table.select(
        pl.int_range(pl.len(), dtype=pl.UInt32).alias("row"),
        *_ENTRY,
        "days_observed_before",
        "days_observed_after",
        first_day=anchors[settings.start_anchor] + settings.risk_window_start,
        last_day=pl.min_horizontal(ends),
    )


def _rules(settings: PopulationSettings, is_case: pl.Expr) -> list[tuple[str, pl.Expr]]:
    """What an entry must meet, in PatientLevelPrediction's order."""
    rules = [("Entries, and those with an outcome while at risk", pl.lit(True))]
    if settings.first_exposure_only:
        rules.append(("First entry", pl.col("subject_id").ne_missing(pl.col("subject_id").shift())))
    if days := settings.washout_period:
        rules.append((f"At least {days} days of prior observation", pl.col("days_observed_before") >= days))
    if settings.remove_subjects_with_prior_outcome:
        rules.append(("No prior outcome", ~pl.col("had_outcome")))
    span, least = pl.col("last_day") - pl.col("first_day"), settings.min_time_at_risk
    if not settings.require_time_at_risk:
        rules.append(("Any time at risk", span >= 0))
    elif settings.include_all_outcomes:
        rules.append((f"At risk for {least} days after the first, or an outcome", (span >= least) | is_case))
    else:
        rules.append((f"At risk for {least} days after the first", span >= least))
    return rules
