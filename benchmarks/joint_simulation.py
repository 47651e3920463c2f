"""Runs the simulation of Martin et al. and compares its means with those that the authors stored.

python -m benchmarks.joint_simulation [--iterations 100] [--jobs N] [--out DIR] [--compare-only]
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import polars as pl
from joblib.externals.loky import get_reusable_executor

from benchmarks.common import SHARED
from omopstack.examples.joint_simulation import joint_simulation

REFERENCE = SHARED / "reference/joint"
TOLERANCE = 4.5
MEASURES = {"citl": "calibration_intercept", "slope": "calibration_slope", "auc": "auc", "mse": "squared_error"}


def differences(out):
    """Each of our means less the authors', in standard errors of the difference."""
    theirs = pl.read_csv(REFERENCE / "simulation_preprint.csv", schema_overrides={"rho": pl.Float64}).with_columns(
        pl.col("target").str.strip_prefix("P").str.to_lowercase(), measure=pl.col("metric").replace(MEASURES)
    )
    ours = pl.read_csv(out / "summary.csv", schema_overrides={"target": pl.String})
    both = ours.join(theirs, on=["scenario", "rho", "method", "target", "measure"], maintain_order="left")
    assert len(both) == len(theirs)
    error = (pl.col("sd") ** 2 / pl.col("iterations") + pl.col("sd_right") ** 2 / pl.col("n")).sqrt()
    return both.with_columns(z=(pl.col("mean") - pl.col("mean_right")) / error)


def table1_difference(out, iterations):
    """The largest difference in Table 1, in standard errors, taking the authors' spread for both runs."""
    theirs = pl.read_csv(REFERENCE / "simulation_outcome_rates.csv", schema_overrides={"rho": pl.Float64})
    theirs = theirs.filter(run="preprint").with_columns(pl.col("quantity").str.to_lowercase())
    ours = pl.read_csv(out / "table1.csv").rename({"correlation": "phi"})
    both = ours.unpivot(index=["scenario", "rho"], variable_name="quantity").join(
        theirs, on=["scenario", "rho", "quantity"]
    )
    error = pl.col("sd") * (1 / iterations + 1 / pl.col("n")).sqrt()
    return both.select(((pl.col("value") - pl.col("mean")) / error).abs().max()).item()


def report(out):
    both = differences(out)
    print(f"| Method | Means | Beyond 3 SE | Beyond {TOLERANCE} SE | Largest difference (SE) |\n|---|--:|--:|--:|--:|")
    for (method,), rows in both.group_by("method", maintain_order=True):
        z = rows["z"].abs()
        print(f"| `{method}` | {len(z)} | {(z > 3).sum()} | {(z > TOLERANCE).sum()} | {z.max():.1f} |")
    print(f"\nTable 1: largest difference {table1_difference(out, both['iterations'].max()):.1f} SE.")
    for row in both.filter(pl.col("z").abs() > TOLERANCE, pl.col("method") != "gumbel").iter_rows(named=True):
        print(
            "- {scenario}, rho {rho}, {method}, {target}, {measure}: {mean:.4g} against {mean_right:.4g}".format(**row)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=100)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--out", type=Path, help="keep the tables and figures here")
    parser.add_argument("--compare-only", action="store_true", help="use the results already in --out")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = arguments.out or Path(scratch)
        if not arguments.compare_only:
            start = time.perf_counter()
            joint_simulation(out, iterations=arguments.iterations, jobs=arguments.jobs)
            wall = time.perf_counter() - start
            get_reusable_executor().shutdown()  # a worker's CPU time counts only once it has ended
            cpu = sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
            print(f"{arguments.iterations} iterations of 10 scenarios: {wall:.0f} s, {cpu:.0f} CPU s.\n")
        report(out)


if __name__ == "__main__":
    main()
