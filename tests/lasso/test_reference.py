"""Against Cyclops, PLP's preprocessing and liblinear."""

import json

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression

from omopstack import LassoLogistic
from omopstack.models.lasso import Design, LassoSettings
from omopstack.models.lasso.columns import tidy
from tests.lasso.common import objective

DATASETS = ["edge", "gibleed", "synthea27nj"]


def matrix(long, row_ids, value):
    ids, columns = np.unique(long["covariate_id"], return_inverse=True)
    entries = (long[value].to_numpy(), (np.searchsorted(row_ids, long["row_id"]), columns))
    return sp.csr_array(entries, shape=(len(row_ids), len(ids))), ids


@pytest.mark.parametrize("dataset", DATASETS)
def test_objectives_and_risks_are_those_of_cyclops(shared, dataset):
    folder = shared / "reference/plp" / dataset
    labels = pl.read_parquet(folder / "cyclops/y.parquet").sort("row_id")
    X, ids = matrix(pl.read_parquet(folder / "cyclops/X.parquet"), labels["row_id"], "value")
    y = labels["y"].to_numpy()
    betas = pl.read_parquet(folder / "cyclops/coefficients.parquet").sort("covariate_id")
    fits = json.loads((folder / "settings.json").read_text())["cyclopsFixed"]
    assert fits
    for cyclops in fits:
        theirs = betas.filter(variance=cyclops["variance"])
        assert theirs["covariate_id"].to_list() == [0, *ids]
        beta = theirs["beta"].to_numpy()
        model = LassoLogistic(penalty=cyclops["lambda"]).fit(X, y)
        ours = objective(X, y, model.coef_[0], model.intercept_[0], cyclops["lambda"])
        assert ours == pytest.approx(cyclops["objective"], rel=1e-8)
        assert model.predict_proba(X)[:, 1] == pytest.approx(expit(X @ beta[1:] + beta[0]), abs=1e-4)


@pytest.mark.parametrize("dataset", DATASETS)
def test_the_columns_kept_are_those_that_plp_keeps(shared, dataset):
    folder = shared / "reference/plp" / dataset
    entries = pl.read_parquet(folder / "plp/split.parquet").filter(pl.col("fold") > 0)
    training = entries["row_id"].sort()
    long = pl.read_parquet(folder / "features_default/covariates.parquet")
    long = long.join(entries, on=["subject_id", "cohort_start_date"])
    X, ids = matrix(long.filter(pl.col("covariate_value") != 0), training, "covariate_value")
    kept = tidy(Design(X).tally(), len(training), ids % 1000, LassoSettings())
    theirs = pl.read_parquet(folder / "cyclops/X.parquet").filter(pl.col("value").is_not_nan(), pl.col("value") != 0)
    assert set(ids[kept]) == set(theirs["covariate_id"])


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("penalty", [30, 1])
def test_an_unscaled_collinear_table_gets_an_objective_as_low_as_liblinears(penalty):
    X, y = load_breast_cancer(return_X_y=True)
    ours = LassoLogistic(penalty=penalty).fit(X, y)
    peer = LogisticRegression(l1_ratio=1, C=1 / penalty, solver="liblinear", intercept_scaling=1e3, random_state=0)
    peer.set_params(tol=1e-6, max_iter=2000).fit(X, y)
    low, high = (objective(X, y, model.coef_[0], model.intercept_[0], penalty) for model in (ours, peer))
    assert low <= high * (1 + 1e-8)
