"""The paper's Table 2: the whole cohort at baseline."""

from typing import Any

import polars as pl

from omopstack.examples.icu.cohort import LABS, VITALS

AGE_GROUPS = {
    "Age under 30": (0, 30),
    **{f"Age {low} to {low + 9}": (low, low + 10) for low in range(30, 80, 10)},
    "Age 80 or over": (80, 999),
}
ETHNICITIES = ("White", "Asian", "Black", "Hispanic", "Other")


def baseline_table(cohort: pl.DataFrame) -> pl.DataFrame:
    """A count and its percentage of the cohort for each group; a mean and range for each number."""
    age, long_stay, injury = cohort["age"], cohort["long_stay"], cohort["kidney_injury"]
    characteristics = {
        "Stays": pl.Series([True] * len(cohort)),
        "Age": age,
        **{name: age.is_between(low, high, closed="left") for name, (low, high) in AGE_GROUPS.items()},
        "Male": cohort["male"],
        "Admitted before": cohort["admitted_before"],
        "Elective admission": ~cohort["emergency"],
        "Emergency or urgent admission": cohort["emergency"],
        **{f"Ethnicity: {name}": cohort["ethnicity"] == name for name in ETHNICITIES},
        **{f"First-day mean {label}": cohort[name] for name, label in (LABS | VITALS).items()},
        "ICU stay of 5 days or more": long_stay,
        "Acute kidney injury by day 3": injury,
        "Both outcomes": long_stay & injury,
    }
    schema = {"characteristic": pl.String, "count": pl.Int64, "percent": pl.Float64}
    schema |= dict.fromkeys(("mean", "min", "max"), pl.Float64) | {"missing": pl.Int64, "missing_percent": pl.Float64}
    table = pl.DataFrame([_row(name, values) for name, values in characteristics.items()], schema)
    return table.with_columns(pl.col(pl.Float64).round(2))


def _row(name: str, values: pl.Series) -> dict[str, Any]:
    missing = values.null_count()
    row = {"characteristic": name, "missing": missing, "missing_percent": 100 * missing / len(values)}
    if values.dtype == pl.Boolean:
        return row | {"count": values.sum(), "percent": 100 * values.sum() / len(values)}
    return row | {"mean": values.mean(), "min": values.min(), "max": values.max()}
