"""Joint calibration on held-out countries of the International Stroke Trial.

python -m benchmarks.joint_stroke

Each country with at least 500 patients is held out in turn, and the smaller ones together. The measures are those of
all held-out predictions.
"""

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from benchmarks.common import SHARED
from omopstack.evaluation.joint import joint_measures
from omopstack.models.joint.estimator import METHODS, JointRisk

TRIAL = SHARED / "data/multisite/ist.parquet"
OUTCOMES = ["y_death_6m", "y_recurrent_stroke_14d"]


def read_trial():
    trial = pl.read_parquet(TRIAL).drop_nulls(OUTCOMES)
    known = trial.drop("row_id", "site", "hospital", "^y_.*$")
    gaps = [column.name for column in known if column.has_nulls()]
    known = known.with_columns(pl.col(gaps).cast(pl.String).fill_null("unknown"))
    X = known.to_dummies(pl.selectors.string()).cast(pl.Float64).to_numpy()
    groups = trial.select(pl.when(pl.len().over("site") >= 500).then("site").otherwise(pl.lit("other")))
    return X, trial.select(OUTCOMES).to_numpy(), groups.to_series().to_numpy()


def main():
    X, Y, groups = read_trial()
    print(
        f"{len(Y):,} patients in {len(set(groups))} held-out groups: {Y[:, 0].sum():,} died within six months, "
        f"{Y[:, 1].sum():,} had another stroke within 14 days, {Y.all(axis=1).sum():,} both.\n"
    )
    print(
        "| Method | Expected with both | In-the-large: both (95% interval) | death only | stroke only "
        "| Slope: both | death only | stroke only | AUC: both |\n|---|" + "--:|" * 8
    )
    for method in METHODS:
        risks = np.empty((len(Y), 4))
        for group in np.unique(groups):
            held_out = groups == group
            model = JointRisk(method, draws=200).fit(X[~held_out], Y[~held_out])
            risks[held_out] = model.predict_joint(X[held_out])
        rows = {row["target"]: row for row in joint_measures(Y, risks, standard_errors=True).iter_rows(named=True)}
        both = rows["11"]
        level, reach = both["calibration_intercept"], 1.96 * both["calibration_intercept_se"]
        cells = [
            f"{both['mean_risk'] * len(Y):.0f}",
            f"{level:.2f} ({level - reach:.2f} to {level + reach:.2f})",
            *(f"{rows[cell]['calibration_intercept']:.2f}" for cell in ("10", "01")),
            *(f"{rows[cell]['calibration_slope']:.2f}" for cell in ("11", "10", "01")),
            f"{both['auc']:.3f}",
        ]
        print(f"| `{method}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
