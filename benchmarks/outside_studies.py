"""The main job on data made by others: GiBleed split by person into three, and three claims-like sites.

python -m benchmarks.outside_studies
"""

import tempfile
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.common import SHARED, claims_database, claims_study, print_table, run_omopstack, write_inputs

SHOWN = ["adaptive", "fusion_logit", "logistic", "random_forest", "custom"]


def gibleed(folder: Path) -> list[Any]:
    """New users of NSAIDs, and gastrointestinal bleeding."""
    sites = [folder / f"part{number}" for number in range(3)]
    for number, site in enumerate(sites):
        site.mkdir(parents=True)
        for path in (SHARED / "data/omop/gibleed").glob("*.parquet"):
            table = pl.read_parquet(path)
            mine = pl.col("person_id") % 3 == number if "person_id" in table.columns else True
            table.filter(mine).write_parquet(site / path.name)
    atlas = SHARED / "reference/atlas-gibleed"
    study = {
        "name": "gibleed",
        "target": {"name": "nsaid", "definition": str(atlas / "01_nsaid_new_users.json")},
        "outcomes": [{"name": "bleed", "definition": str(atlas / "02_gi_bleed_all_events.json")}],
        "labelBudgets": [100, 400],
    }
    return write_inputs(folder, study, sites)


def claims(folder: Path) -> list[Any]:
    return write_inputs(folder, claims_study(), [claims_database(50_000, site) for site in range(3)])


def main() -> None:
    for title, prepare in {"GiBleed in three parts": gibleed, "Three claims-like sites of 50,000": claims}.items():
        with tempfile.TemporaryDirectory() as name:
            cost = run_omopstack("run", *prepare(Path(name)), "--out", Path(name) / "out")
            rows = pl.read_csv(Path(name) / "out/performance.csv").filter(pl.col("method").is_in(SHOWN), status="ok")
        means = rows.group_by("method", "labels").agg(pl.col("auc").mean(), tasks=pl.len()).sort("labels", "method")
        print_table(f"{title}: {cost.wall:.1f} s, {cost.peak_gb:.2f} GB. Mean AUC where there is one:", means)


if __name__ == "__main__":
    main()
