"""CPU time and objective of the lasso, against adelie, R's cv.glmnet and scikit-learn's liblinear.

python -m benchmarks.lasso                               # about a quarter of an hour, nearly all of it in the peers
python -m benchmarks.lasso --no-peers --rows 100000 500000 2000000

adelie needs NumPy 1, so it is installed into an environment of its own. glmnet needs Rscript on the path.
The peers get the columns, folds and penalties of our fit, in their own format and outside the time taken.
"""

import argparse
import subprocess
import tempfile
import time
import venv
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_breast_cancer, load_digits, make_classification
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from benchmarks.common import claims_matrix
from omopstack import LassoLogistic
from omopstack.models.lasso import Design, LassoFit, fit_lasso
from omopstack.sampling import folds_of

HERE = Path(__file__).parent
OUTCOMES = {"common (8%)": 0, "rare (0.5%)": 3}


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The least CPU time of some runs, and the result."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return min(seconds), result


def objective(X: Any, y: np.ndarray, coef: Any, intercept: Any, penalty: float) -> float:
    coef = np.ravel(coef).astype(float)
    return np.logaddexp(0, (1 - 2 * y) * (X @ coef + intercept)).sum() + penalty * np.abs(coef).sum()


def liblinear(penalty: float, **settings: Any) -> LogisticRegression:
    """Its intercept is penalised too, which the scaling makes negligible."""
    return LogisticRegression(
        l1_ratio=1, C=1 / penalty, solver="liblinear", intercept_scaling=100, random_state=0, **settings
    )


def claims(rows: int) -> tuple[sp.csr_matrix, np.ndarray]:
    site = claims_matrix.make_site(rows)
    return site.X[:, site.X.getnnz(axis=0) >= rows // 1000], site.y


def unit_seconds() -> float:
    """The unit that carries times between machines: the CPU time of one liblinear fit, the least of three."""
    X, outcomes = claims(100_000)
    return timed(lambda: liblinear(30, tol=1e-3).fit(X, outcomes[:, 0]), 3)[0]


def peer_commands(environment: Path) -> dict[str, list[Any]]:
    python = environment / "bin/python"
    if not python.exists():
        venv.create(environment, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "adelie==1.1.52", "numpy<2"], check=True)
    return {"adelie": [python, HERE / "lasso_adelie.py"], "cv.glmnet": ["Rscript", HERE / "lasso_glmnet.R"]}


def run_peer(command: list[Any], X: sp.csc_matrix, y: np.ndarray, folds: np.ndarray, ours: LassoFit) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, values in {"rows": X.indices, "starts": X.indptr, "y": y, "folds": folds}.items():
            values.astype(np.int32).tofile(folder / file)
        np.r_[ours.penalty, ours.penalties].tofile(folder / "penalties")
        subprocess.run([*command, folder], check=True)
        seconds, held_out, intercept, *coef = np.fromfile(folder / "result")
    return {"seconds": seconds, "held_out": held_out, "intercept": intercept, "coef": coef}


def pack_and_fit(X: sp.csr_matrix, y: np.ndarray, folds: np.ndarray) -> LassoFit:
    return fit_lasso(Design(X), y, folds=folds)


def sparse_table(sizes: list[int], peers: dict[str, list[Any]]) -> None:
    unit = unit_seconds()
    print(f"One unit, a liblinear fit on the matrix of 100,000 rows, is {unit:.2f} CPU s. Our times include packing.\n")
    print("| Rows | Outcome | Tool | CPU s | Units | Times ours | Objective | Held-out loss |")
    print("|---|---|---|---|---|---|---|---|")
    for rows in sizes:
        X, outcomes = claims(rows)
        folds = folds_of(np.arange(rows), seed=0)
        for outcome, column in OUTCOMES.items():
            y = outcomes[:, column]
            seconds, ours = timed(partial(pack_and_fit, X, y, folds))
            own = {"seconds": seconds, "held_out": min(ours.held_out_losses), "intercept": ours.intercept}
            results = {"omopstack": {**own, "coef": ours.coef}}
            results |= {tool: run_peer(command, X.tocsc(), y, folds, ours) for tool, command in peers.items()}
            for tool, result in results.items():
                taken, reached = result["seconds"], objective(X, y, result["coef"], result["intercept"], ours.penalty)
                print(
                    f"| {rows:,} | {outcome} | {tool} | {taken:.2f} | {taken / unit:.2f} | {taken / seconds:.1f} "
                    f"| {reached:.4f} | {result['held_out']:.1f} |",
                    flush=True,
                )


def dense_tables() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    X, y = load_breast_cancer(return_X_y=True)
    yield "Breast cancer", X, y
    yield "Breast cancer, standardised", scale(X), y
    X, digit = load_digits(return_X_y=True)
    yield "Digits", X, (digit > 4).astype(int)
    for rows, columns in ((200, 10), (1000, 20), (5000, 50), (2000, 500)):
        yield "Generated", *make_classification(rows, columns, n_informative=5, flip_y=0.1, random_state=0)


def dense_table() -> None:
    print("\nAt a penalty of 1, and cross-validated over our penalties; liblinear at its default tolerance.\n")
    print(
        "| Table | Shape | Ours, ms | liblinear, ms | Our objective | liblinear's | Our CV, ms | liblinear's CV, ms |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for name, X, y in dense_tables():
        fits = [timed(partial(model.fit, X, y), 5) for model in (LassoLogistic(1), liblinear(1, max_iter=1000))]
        ours, chosen = timed(partial(LassoLogistic().fit, X, y), 3)
        peer = LogisticRegressionCV(
            Cs=1 / chosen.penalties_,
            l1_ratios=[1],
            cv=3,
            solver="liblinear",
            scoring="neg_log_loss",
            intercept_scaling=100,
            max_iter=1000,
            random_state=0,
            use_legacy_attributes=False,
        )
        theirs, _ = timed(partial(peer.fit, X / np.maximum(np.abs(X).max(axis=0), 1e-12), y))
        cells = [f"{1000 * seconds:.1f}" for seconds, _ in fits]
        cells += [f"{objective(X, y, model.coef_, model.intercept_, 1):.4f}" for _, model in fits]
        print(f"| {name} | {len(X):,} x {X.shape[1]} | {' | '.join(cells)} | {1000 * ours:.0f} | {1000 * theirs:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="*", default=[100_000, 500_000], help="none: only dense tables")
    parser.add_argument("--no-peers", action="store_true", help="leave out adelie and glmnet")
    parser.add_argument("--adelie", type=Path, default=Path.home() / ".cache/omopstack-adelie", help="its environment")
    args = parser.parse_args()
    LassoLogistic().fit(*load_breast_cancer(return_X_y=True))  # compiles the kernels
    if args.rows:
        sparse_table(args.rows, {} if args.no_peers else peer_commands(args.adelie))
    dense_table()


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
