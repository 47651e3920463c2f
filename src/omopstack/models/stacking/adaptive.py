"""`adaptive`: the mean of log-odds, moved as far as the local labels support."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from omopstack.models.stacking.combiners import LinearCombiner
from omopstack.models.stacking.sample import MIN_LASSO_EVENTS, Patients, StackSettings, local_lasso, rarer_count
from omopstack.models.stacking.shrinkage import Terms, posterior_mean
from omopstack.sampling import folds_of

UNITS = {"age": 15.0, "sex": 1.0}


def fit_adaptive(sample: Patients, y: np.ndarray, settings: StackSettings) -> LinearCombiner:
    models = sample.logits.shape[1]
    if not len(sample):
        return LinearCombiner(0.0, np.full(models, 1 / models), sample_logit=np.empty(0))
    stack = _shrunk_stack(sample, y, [])
    if sample.design is None or rarer_count(y) < MIN_LASSO_EVENTS:
        return stack
    if sample.folds is None:
        people = np.arange(len(y)) if sample.people is None else sample.people
        sample = replace(sample, folds=folds_of(people, settings.seed))
    fit = local_lasso(sample, y, settings, offset=stack.sample_logit)
    if not fit.coef.any():
        return stack
    weights = _information(stack.sample_logit)
    held_out = fit.out_of_fold - stack.sample_logit
    for fold in np.unique(sample.folds):
        inside = sample.folds == fold
        held_out[inside] -= np.average(held_out[inside], weights=weights[inside])
    centre = np.average(sample.design.dot(fit.coef, sample.rows), weights=weights)
    return _shrunk_stack(sample, y, [(held_out, fit.coef, centre)])


def _information(logit):
    return expit(logit) * expit(-logit) + 1e-12


def _shrunk_stack(sample, y, corrections):
    models = sample.logits.shape[1]
    given = [name for name in UNITS if getattr(sample, name) is not None]
    X = np.column_stack(
        [
            np.ones(len(y)),
            sample.logits,
            *(sample.needed(name) / UNITS[name] for name in given),
            *(c[0] for c in corrections),
        ]
    )
    centre = np.average(X, axis=0, weights=_information(sample.logits.mean(axis=1)))
    centre[0] = 0
    levels = centre[1 : 1 + models]
    X -= centre
    coef = posterior_mean(X, y, levels.mean(), Terms(models, len(given), len(corrections)), levels.var())
    effects = {name: float(value / UNITS[name]) for name, value in zip(given, coef[1 + models :], strict=False)}
    g = coef[len(coef) - len(corrections) :]
    return LinearCombiner(
        float(coef[0] + levels.mean() - coef @ centre - sum(a * c[2] for a, c in zip(g, corrections))),
        coef[1 : 1 + models],
        **effects,
        local=sum(a * c[1] for a, c in zip(g, corrections)) if corrections else None,
        sample_logit=X @ coef + levels.mean(),
    )
