import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from omopstack import LassoLogistic
from omopstack.models.lasso import Design, fit_lasso
from omopstack.sampling import folds_of
from tests.lasso.common import table


@parametrize_with_checks([LassoLogistic(), LassoLogistic(penalty=0.5)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "kind", [np.asfortranarray, sp.csr_array, sp.csc_matrix, sp.coo_array, pd.DataFrame, pl.DataFrame]
)
def test_every_kind_of_table_gives_the_same_model(kind):
    X, y = table()
    plain, other = LassoLogistic().fit(X, y), LassoLogistic().fit(kind(X), pl.Series(y))
    assert plain.coef_.any()
    assert np.array_equal(plain.coef_, other.coef_)
    assert other.predict_proba(kind(X)) == pytest.approx(plain.predict_proba(X), abs=1e-12)


def test_any_two_labels_will_do():
    X, y = table()
    names = np.array(["no", "yes"])
    model = LassoLogistic().fit(X, pd.Series(names[y]))
    assert np.array_equal(model.predict(X), names[LassoLogistic().fit(X, y).predict(X)])


def test_the_summary_has_the_out_of_fold_auc_with_groups_kept_together():
    X, y = table()
    groups, age = np.arange(600) % 200, np.linspace(20, 80, 600)
    summary = LassoLogistic(random_state=4).fit(X, y, groups=groups, age=age).summary_
    assert summary.auc == roc_auc_score(y, fit_lasso(Design(X), y, folds=folds_of(groups, 4)).out_of_fold)
    assert summary.mean_age == pytest.approx(50)
    assert summary.covariate_means == pytest.approx(X.mean(axis=0))


def test_an_empty_model_predicts_the_rate_and_ranks_nobody():
    X, y = table()
    model = LassoLogistic().fit(np.zeros_like(X), y)
    assert model.predict_proba(X)[:, 1] == pytest.approx(y.mean())
    assert model.summary_.auc == 0.5


def test_an_offset_counts_in_fitting_and_in_predicting():
    X, y = table()
    offset = np.full(len(y), 2.0)
    plain, shifted = LassoLogistic(penalty=3).fit(X, y), LassoLogistic(penalty=3).fit(X, y, offset=offset)
    assert shifted.intercept_ == pytest.approx(plain.intercept_ - 2, abs=1e-4)
    assert shifted.predict_proba(X, offset=offset) == pytest.approx(plain.predict_proba(X), abs=1e-6)


@pytest.mark.parametrize(
    ("settings", "extras", "message"),
    [
        ({"penalty": -1}, {}, "penalty must be"),
        ({"penalty": "high"}, {}, "penalty must be"),
        ({"penalty": 1, "penalties": [1]}, {}, "not both"),
        ({"penalties": []}, {}, "at least one"),
        ({"penalties": [1, np.nan]}, {}, "Each of the penalties"),
        ({"tolerance": 0}, {}, "tolerance"),
        ({"min_fraction": 5}, {}, "below 1"),
        ({}, {"offset": [1, 2]}, "offset must have one entry"),
        ({}, {"age": [np.nan] * 600}, "age is missing"),
        ({}, {"age": ["old"] * 600}, "age must hold numbers"),
        ({}, {"groups": ["a", None] * 300}, "groups has missing"),
    ],
)
def test_bad_input_is_named(settings, extras, message):
    with pytest.raises(ValueError, match=message):
        LassoLogistic(**settings).fit(*table(), **extras)
