"""Small simulated sites for the stacking tests."""

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from omopstack.models.stacking import Patients, StackSettings, fit_combiner

EFFECTS = np.array([0.9, -0.7, 0.5, 0.0, 0.0, 0.0])


def site(seed, people=400, effects=EFFECTS, level=-1.5):
    """Covariates, labels, ages and sexes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(0.3, 1, (people, len(effects)))
    y = (rng.random(people) < expit(X @ effects + level)).astype(int)
    return X, y, rng.integers(20, 80, people).astype(float), rng.integers(0, 2, people).astype(float)


def scored(seed, people, models=4, level=-3.0):
    """Patients whose base log-odds are the truth plus noise, the true log-odds, and a number each to draw labels by."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(level, 1, people)
    logits = truth[:, None] + rng.normal(0, 0.6, (people, models))
    return Patients(logits, rng.normal(50, 15, people), 1.0 * rng.integers(0, 2, people)), truth, rng.random(people)


def fit(method, sample, y=None, sources=(), **settings):
    return fit_combiner(method, sample, y, sources, StackSettings(**settings))


def auc_on(combiner, patients, y):
    return roc_auc_score(y, combiner.risk(patients))
