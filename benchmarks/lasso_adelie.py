"""adelie's side of lasso.py: three folds over all penalties, then all rows down to the chosen one."""

import sys
import time
from pathlib import Path

import adelie
import numpy as np
import scipy.sparse as sp

folder = Path(sys.argv[1])
rows, starts, y, folds = (np.fromfile(folder / name, np.int32) for name in ("rows", "starts", "y", "folds"))
chosen, penalties = np.split(np.fromfile(folder / "penalties"), [1])
X = sp.csc_matrix((np.ones(len(rows)), rows, starts), shape=(len(y), len(starts) - 1))
seconds = 0.0


def fit(used: np.ndarray, penalties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and intercepts along the path. adelie's loss is a mean, so its penalties are ours per row."""
    global seconds
    matrix, loss = adelie.matrix.sparse(X[used]), adelie.glm.binomial(y[used].astype(float))
    start = time.process_time()
    state = adelie.grpnet(matrix, loss, lmda_path=penalties / used.sum(), early_exit=False, progress_bar=False)
    seconds += time.process_time() - start
    return state.betas.toarray(), state.intercepts


losses = np.zeros(len(penalties))
for fold in range(3):
    held = folds == fold
    coef, intercepts = fit(~held, penalties)
    losses += np.logaddexp(0, (1 - 2 * y[held, None]) * (X[held] @ coef.T + intercepts)).sum(axis=0)
coef, intercepts = fit(folds >= 0, penalties[penalties >= chosen])
np.r_[seconds, losses.min(), intercepts[-1], coef[-1]].tofile(folder / "result")
