"""From one database to its cohorts, entries and study populations."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from omopstack.cohorts import Definition, select_cohort
from omopstack.databases import Database
from omopstack.limits import Limits
from omopstack.population import Entries, Population, select_entries, study_population
from omopstack.progress import log, track
from omopstack.spec.study import Study

ENTRY_BYTES = 600  # for each row of the target cohort, while it is joined to people and their periods


@dataclass(frozen=True)
class Selection:
    """Who is studied at one database. `cohorts` holds the target's rows, and the outcome rows of sampled people."""

    cohorts: dict[str, pl.DataFrame]
    entries: Entries
    populations: dict[str, Population]

    def attrition(self) -> pl.DataFrame:
        """`cohort, step, description, entries, people, events`: the target's steps, then each outcome's."""
        target = pl.DataFrame(self.entries.steps, ["description", "entries", "people"], orient="row")
        outcomes = (population.attrition.rename({"outcomes": "events"}) for population in self.populations.values())
        return pl.concat(
            (
                steps.select(pl.lit(name).alias("cohort"), pl.int_range(1, pl.len() + 1).alias("step"), pl.all())
                for name, steps in zip(self.cohorts, (target, *outcomes), strict=True)
            ),
            how="diagonal_relaxed",
        )


def select_people(db: Database, study: Study, definitions: Mapping[str, Definition], limits: Limits) -> Selection:
    target = select_cohort(db, definitions[study.target.name])
    limits.room_for(ENTRY_BYTES * len(target), f"the target cohort of {db.name}")
    entries = select_entries(db, target, study.restrict_plp_data_settings, study.sample_size, study.seed)
    if emptied := [step for step, count, _ in entries.steps if not count]:
        log.warning("%s: nobody is in the study. %s is empty from the step %r.", db.name, study.target.name, emptied[0])
    people = entries.table["subject_id"].unique(maintain_order=True)
    cohorts, populations = {study.target.name: target}, {}
    for outcome in track(study.outcomes, f"{db.name}: outcome cohorts", len(study.outcomes)):
        limits.room_for(ENTRY_BYTES // 4 * len(entries.table), f"the populations of {db.name}")
        cohorts[outcome.name] = select_cohort(db, definitions[outcome.name], people)
        populations[outcome.name] = study_population(entries, cohorts[outcome.name], study.population_settings)
    return Selection(cohorts, entries, populations)
