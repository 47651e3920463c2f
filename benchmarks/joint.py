"""CPU time of the joint-risk methods: on the reference data against their targets, and on 500,000 rows.

python -m benchmarks.joint
"""

import time

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from benchmarks.common import SHARED
from omopstack.evaluation.joint import joint_measures
from omopstack.examples.joint_simulation import simulate_people
from omopstack.models.joint.estimator import METHODS, JointRisk

FIXED = SHARED / "reference/joint/fixed"


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def main():
    train = pl.read_csv(FIXED / "train.csv.gz")
    X, Y = train.select("x1", "x2"), train.select("y1", "y2")
    in_r = dict(pl.read_csv(FIXED / "timings.csv").rows())
    big_X, big_Y, _ = simulate_people(500_000, "rare", 0.5, np.random.default_rng(1))
    print("| Method | Fit, 5,000 rows (CPU s) | The authors' R packages | Fit, 500,000 rows | Predict, 500,000 rows |")
    print("|---|--:|--:|--:|--:|")
    for method in METHODS:
        JointRisk(method, draws=100).fit(X, Y)  # loads the lasso's kernels
        runs = sorted((timed(JointRisk(method, random_state=s).fit, X, Y) for s in range(3)), key=lambda run: run[0])
        seconds, model = runs[1]
        fitting, big = timed(JointRisk(method).fit, big_X, big_Y)
        predicting, risks = timed(big.predict_joint, big_X)
        theirs = next(value for step, value in in_r.items() if step.startswith(method))
        print(f"| `{method}` | {seconds:.3f} | {theirs:.3g} | {fitting:.2f} | {predicting:.2f} |")

    least = model.posterior_.ess.min()
    jags = pl.read_csv(FIXED / "probit_jags_posterior.csv")["ess"].min() / theirs
    print(
        f"\nTimes on 5,000 rows are medians of three; the target for `gumbel` is 0.5 s. `probit` gave {least:,.0f} "
        f"effective draws of its worst parameter in {seconds:.2f} s (target: 1,000 in 3 s), at an R-hat of at most "
        f"{model.posterior_.rhat.max():.3f}: {least / seconds / jags:,.0f} times the rate of JAGS. "
        f"The measures on 500,000 rows took {timed(joint_measures, big_Y, risks)[0]:.2f} s."
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
