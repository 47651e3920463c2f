"""Times the bundled study's 22 ATLAS cohorts on one simulated database, in DuckDB and in a local PostgreSQL.

python -m benchmarks.cohorts --people 100000

PostgreSQL has its default settings and no indexes, and is read by a role with SELECT alone.
"""

import argparse
import tempfile
import time
from pathlib import Path

from omopstack.cohorts import cohort_findings, read_definition, select_cohort
from omopstack.databases import connect
from omopstack.limits import Limits
from omopstack.resources import COHORTS
from omopstack.simulation.database import write_database
from omopstack.simulation.sites import SITES
from omopstack.spec.databases import DatabaseSpec
from omopstack.spec.reading import load_study
from tests.postgres import running_server

TRANSFER = """SELECT person_id, condition_concept_id, condition_start_date - DATE '2000-01-01' AS days
FROM @condition_occurrence c"""


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def measure(spec, limits, target, outcomes):
    with connect(spec, limits) as db:
        (problems, _), checking = timed(lambda: cohort_findings(db, [target, *outcomes]))
        assert not problems, problems
        first, selecting_target = timed(lambda: select_cohort(db, target))
        rest, selecting_rest = timed(lambda: [select_cohort(db, each, first["subject_id"]) for each in outcomes])
        moved, moving = timed(lambda: sum(map(len, db.stream(TRANSFER))))
    cohorts = [first, *rest]
    print(
        f"| {spec.name} | {checking:.1f} | {selecting_target:.1f} | {selecting_target + selecting_rest:.1f} "
        f"| {sum(map(len, cohorts)):,} | {moved / moving / 1e6:.1f} |"
    )
    return cohorts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=100_000)
    people = parser.parse_args().people
    target, *outcomes = map(read_definition, load_study(COHORTS / "study.json").cohorts)
    with tempfile.TemporaryDirectory() as folder, running_server() as server:
        file, limits = Path(folder) / "site.duckdb", Limits(Path(folder))
        write_database(file, SITES[0], people, seed=1)
        print(f"{people:,} simulated people; wall seconds\n")
        print("| Engine | Checks | Target | All 22 cohorts | Cohort rows | Million narrow rows streamed a second |")
        print("|---|---|---|---|---|---|")
        embedded = measure(DatabaseSpec(name="DuckDB", source=str(file)), limits, target, outcomes)
        served = measure(server.load(file, name="PostgreSQL"), limits, target, outcomes)
    assert all(a.equals(b) for a, b in zip(embedded, served, strict=True)), "the engines' rows differ"


if __name__ == "__main__":
    main()
