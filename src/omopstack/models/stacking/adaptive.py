"""`adaptive`: the mean of log-odds, moved as far as the local labels support."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from omopstack.models.stacking.combiners import LinearCombiner
from omopstack.models.stacking.local import local_lasso
from omopstack.models.stacking.sample import Patients, StackSettings, rarer_count
from omopstack.models.stacking.shrinkage import Terms, posterior_mean
from omopstack.sampling import MIN_LASSO_EVENTS, folds_of

UNITS = {"age": 15.0, "sex": 1.0}  # the differences to which the prior's spreads refer
LEAST_MULTIPLIER = 0.05  # a correction that earns less is left out, with all of its covariates
AMPLE_EVENTS = 1000  # from here on `custom` finds nearly all that the base models miss, so one lasso will do


class Correction(NamedTuple):
    """A local lasso as one more input of the stack. `held_out` stands in for `design @ coef - centre` in the sample."""

    coef: np.ndarray
    centre: float
    held_out: np.ndarray


def fit_adaptive(
    sample: Patients, y: np.ndarray, settings: StackSettings, custom: LinearCombiner | None = None
) -> LinearCombiner:
    """Stacks the base models with two local lassos: `custom`, which ignores them, and one of what they miss."""
    models = sample.logits.shape[1]
    if not len(sample):
        return LinearCombiner(0.0, np.full(models, 1 / models), sample_logit=np.empty(0))
    stack, offset, _ = _shrunk_stack(sample, y)
    if sample.design is None or rarer_count(y) < MIN_LASSO_EVENTS:
        return stack
    if sample.folds is None:
        people = np.arange(len(y)) if sample.people is None else sample.people
        sample, custom = replace(sample, folds=folds_of(people, settings.seed)), None

    lassos = [(custom or local_lasso(sample, y, settings), np.zeros(len(y)))]
    if rarer_count(y) < AMPLE_EVENTS:
        lassos.append((local_lasso(sample, y, settings, offset), offset))
    corrections = [
        _correction(sample, lasso.local, lasso.sample_logit - given, _information(offset))
        for lasso, given in lassos
        if lasso.local is not None and lasso.sample_logit is not None and lasso.local.any()
    ]
    searched = int(np.count_nonzero(sample.covariates().holders(sample.rows)))
    while corrections:
        corrected, _, multipliers = _shrunk_stack(sample, y, corrections, searched)
        if multipliers.min() >= LEAST_MULTIPLIER:
            return corrected
        del corrections[multipliers.argmin()]
    return stack


def _correction(sample: Patients, coef: np.ndarray, held_out: np.ndarray, weights: np.ndarray) -> Correction:
    """Centres each fold by itself: its model's intercept, fitted to the other folds, errs against its own labels."""
    assert sample.folds is not None
    fold = np.unique(sample.folds, return_inverse=True)[1]
    centres = np.bincount(fold, weights * held_out) / np.bincount(fold, weights)
    centre = np.average(sample.covariates().dot(coef, sample.rows), weights=weights)
    return Correction(coef, float(centre), held_out - centres[fold])


def _shrunk_stack(
    sample: Patients, y: np.ndarray, corrections: Sequence[Correction] = (), searched: int = 0
) -> tuple[LinearCombiner, np.ndarray, np.ndarray]:
    """The stack, its log-odds for the sample, and the multiplier of each correction."""
    given = [name for name in UNITS if getattr(sample, name) is not None]
    terms = Terms(sample.logits.shape[1], len(given), len(corrections), searched)
    demographics = [sample.needed(name) / UNITS[name] for name in given]
    X = np.array([np.ones(len(y)), *sample.logits.T, *demographics, *(part.held_out for part in corrections)]).T
    # Centred where the events are expected, a column's coefficient leaves the overall level of risk alone.
    centre = np.average(X, axis=0, weights=_information(sample.logits.mean(axis=1)))
    centre[0] = 0
    X -= centre
    levels = centre[1 : 1 + terms.models]
    coef = posterior_mean(X, y, levels.mean(), terms, levels.var())

    _, weights, effects, multipliers = np.split(coef, np.cumsum([1, terms.models, terms.demographics]))
    per_unit = {name: float(effect / UNITS[name]) for name, effect in zip(given, effects, strict=True)}
    intercept = coef[0] + levels.mean() - coef @ centre - multipliers @ [part.centre for part in corrections]
    local = multipliers @ [part.coef for part in corrections] if corrections else None
    logit = X @ coef + levels.mean()
    stack = LinearCombiner(float(intercept), weights, per_unit.get("age", 0.0), per_unit.get("sex", 0.0), local, logit)
    return stack, logit, multipliers


def _information(logit: np.ndarray) -> np.ndarray:
    return expit(logit) * expit(-logit) + 1e-100
