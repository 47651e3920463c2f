"""Wall seconds of every command, start-up included, on each kind of source.

python -m benchmarks.commands [--people N ...]

The study is the bundled one, with its 22 ATLAS cohorts, at a simulated site of health records.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from unittest import mock

import duckdb

from benchmarks.common import SHARED, print_header, print_row, run_omopstack, write_inputs
from tests.postgres import running_server


def as_files(database: Path, folder: Path, suffix: str) -> Path:
    folder.mkdir()
    with duckdb.connect(database, read_only=True) as db:
        for (table,) in db.execute("SHOW TABLES").fetchall():
            db.execute(f"COPY {table} TO '{folder / table}.{suffix}'")
    return folder


def without_databases(folder: Path) -> None:
    (folder / "wrong.json").write_text('{"nmae": "study"}')
    design = SHARED / "reference/plp/gibleed/modelDesign.json"
    print_header("Command", "Wall s")
    with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / "kernels")):
        print_row("`demo`, compiling the kernels", f"{run_omopstack('demo', '--out', folder / 'first').wall:.1f}")
    for name, arguments in {
        "`demo`": ["demo", "--out", folder / "demo"],
        "`--help`": ["--help"],
        "A mistake in `study.json`": ["check", folder / "wrong.json", "--databases", folder / "demo/databases.json"],
        "`init`": ["init", folder / "init"],
        "`import`": ["import", design, "--out", folder / "import"],
        "`audit` of a demo outbox": ["audit", folder / "demo/sim_ehr/outbox"],
        "`report` of the demo": ["report", folder / "demo", "--out", folder / "report"],
        "`example icu`": ["example", "icu", "--out", folder / "icu"],
    }.items():
        print_row(name, f"{run_omopstack(*arguments, fails='mistake' in name).wall:.2f}")


def on_sources(folder: Path, people: int) -> None:
    simulating = run_omopstack("simulate", "--out", folder, "--people", people)
    run_omopstack("init", folder)
    study, site = json.loads((folder / "study.json").read_text()), folder / "sim_ehr.duckdb"
    others = [{"name": name, "source": f"{name}.duckdb"} for name in ("sim_claims", "sim_medicare")]
    run_omopstack("train", *write_inputs(folder, study, others), "--out", folder / "inbox")
    print(f"\n{people:,} people. `simulate` wrote five such databases in {simulating.wall:.1f} s.")
    print_header("Source", "`check`", "`extract`", "`train`", "`stack`", "`predict`", "Peak GB")
    with running_server() as server:
        served = server.load(site)
        for name, source in {
            "DuckDB": site,
            "PostgreSQL": {"source": served.source, "cdmSchema": served.cdm_schema},
            "Parquet": as_files(site, folder / "parquet", "parquet"),
            "CSV": as_files(site, folder / "csv", "csv"),
        }.items():
            inputs, out = write_inputs(folder, study, [source]), folder / f"from_{name}"
            costs = [
                run_omopstack("check", *inputs),
                run_omopstack("extract", *inputs, "--out", out / "extract"),
                run_omopstack("train", *inputs, "--out", out),
                run_omopstack("stack", *inputs, "--inbox", folder / "inbox", "--out", out),
                run_omopstack("predict", out / "site0/models/nausea.json", *inputs, "--out", out / "risks.parquet"),
            ]
            print_row(name, *(f"{cost.wall:.1f}" for cost in costs), f"{max(cost.peak_gb for cost in costs):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, nargs="*", default=[2000, 100_000])
    with tempfile.TemporaryDirectory() as name:
        without_databases(Path(name))
        for people in parser.parse_args().people:
            on_sources(Path(name) / str(people), people)


if __name__ == "__main__":
    main()
