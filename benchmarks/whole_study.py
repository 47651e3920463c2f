"""`omopstack run` on five claims-like sites: 21 outcomes, 2,000 and 20,000 labels, every method, and the report.

python -m benchmarks.whole_study [--people N ...]
"""

import argparse
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.common import claims_database, claims_study, print_header, print_row, run_omopstack, write_inputs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, nargs="+", default=[50_000, 500_000])
    sizes = {people: [claims_database(people, site) for site in range(5)] for people in parser.parse_args().people}
    print_header("People a site", "Wall s", "CPU s", "Peak GB", "Results with a figure")
    for people, sources in sizes.items():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            cost = run_omopstack("run", *write_inputs(folder, claims_study(), sources), "--out", folder / "out")
            status = pl.read_csv(folder / "out/performance.csv")["status"]
        print_row(f"{people:,}", *cost.cells(), f"{(status == 'ok').sum():,} of {len(status):,}")


if __name__ == "__main__":
    main()
