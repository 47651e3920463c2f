"""One lasso on some rows of a design: choose the columns, choose the penalty, fit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from omopstack.models.inputs import as_people, as_vector
from omopstack.models.lasso import columns as rules
from omopstack.models.lasso.design import Design, number_people
from omopstack.models.lasso.packed import Floats, Indices
from omopstack.models.lasso.settings import LassoSettings
from omopstack.models.lasso.solver import Problem
from omopstack.sampling import folds_of, lottery

FOLDS = 3
PATH = 0.7 ** np.arange(1, 27)  # shares of the smallest penalty that keeps nothing, down to 1 in 10,000
FOLD_LOOSENESS = 2000  # folds only rank penalties, so their tolerance is this many times wider
FOLD_SLACK = 0.05
CLEAR_RISE = 3.0  # in summed log loss
PATIENCE = 3
DEFAULTS = LassoSettings()


@dataclass(frozen=True, eq=False)
class LassoFit:
    """A fitted lasso.

    coef: on the design's own columns; all zero for an empty model.
    penalty: on the summed-loss scale; after cross-validation, that of the scaled columns.
    out_of_fold: per training row, the linear predictor, offset included, of the model that left out its fold.
        None for a fixed penalty without `folds`.
    penalties, held_out_losses: the path that cross-validation walked, and the summed log loss along it.
    merged: each column that was identical to an earlier one, and that earlier one, which carries the coefficient.
    """

    coef: Floats
    intercept: float
    penalty: float
    out_of_fold: Floats | None
    penalties: Floats
    held_out_losses: Floats
    converged: bool
    merged: dict[int, int]


class _Point(NamedTuple):
    """The folds' models at one penalty."""

    penalty: float
    loss: float
    out_of_fold: Floats
    mean_coef: Floats
    converged: bool


def fit_lasso(
    design: Design,
    y: ArrayLike,
    *,
    rows: ArrayLike | None = None,
    folds: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    people: ArrayLike | None = None,
    analyses: ArrayLike | None = None,
    min_holders: int = 0,
    settings: LassoSettings = DEFAULTS,
    seed: int = 0,
) -> LassoFit:
    """Fits a lasso to `rows` of the design. No other row has any influence.

    `y` (0 or 1), `folds` (0 to 2), `offset` and `people` have an entry for each of `rows`. Without `folds`, the seed
    deals out the people, or failing those the rows of each class. `analyses` gives each column's group, for the
    redundancy rule. Columns that single out fewer than `min_holders` people get no coefficient.
    """
    rows = design.row_indices(rows)
    if not len(rows):
        raise ValueError("A lasso needs at least one row.")
    y = _one_of(y, "y", len(rows), 2)
    offset = np.zeros(len(rows)) if offset is None else as_vector(offset, "offset", len(rows))
    person = number_people(people, len(rows))
    if folds is not None:
        folds = _one_of(folds, "folds", len(rows), FOLDS).astype(np.int8)
    elif settings.penalty is None:
        folds = _stratified_folds(y, seed) if people is None else folds_of(as_people(people, len(rows)), seed, FOLDS)
    if analyses is not None and np.shape(analyses) != design.shape[1:]:
        raise ValueError(f"analyses must have one entry for each of the {design.shape[1]} columns.")

    tally = design.tally(rows)
    keep = rules.tidy(tally, len(rows), None if analyses is None else np.asarray(analyses), settings)
    if min_holders > 1:
        count = int(person[-1]) + 1
        holders = tally.ones + tally.others if count == len(rows) else design.holders(rows, person)
        keep &= rules.widely_held(tally, holders, count, min_holders)
    columns, merged = rules.merge_identical(tally, np.flatnonzero(keep))

    # Dividing a column by its largest value is the same as multiplying its penalty by that value.
    scales = tally.largest[columns]
    costs = scales if settings.penalty is None else np.ones(len(columns))
    problem = Problem(design.take(rows, columns), y, offset, folds, scales, costs, settings.fit_intercept)
    if settings.penalty is None:
        path, chosen = _cross_validate(problem, person, settings)
        penalty, converged = chosen.penalty, chosen.converged
        out_of_fold: Floats | None = chosen.out_of_fold
        if chosen.mean_coef[:-1].any():
            problem.lanes[0].coef = chosen.mean_coef
            problem.evaluate()
        del problem.lanes[1:]
    else:
        path, penalty, converged, out_of_fold = [], float(settings.penalty), True, None
    converged &= problem.solve(problem.lanes, penalty, settings.tolerance)
    if len(problem.lanes) > 1:
        out_of_fold = problem.held_out

    coef, solution = np.zeros(design.shape[1]), problem.lanes[0].coef
    coef[columns] = solution[:-1] + 0.0  # no negative zeros
    penalties, losses = np.reshape(path, (-1, 2)).T
    return LassoFit(coef, float(solution[-1]), penalty, out_of_fold, penalties, losses, converged, merged)


def _cross_validate(
    problem: Problem, person: Indices, settings: LassoSettings
) -> tuple[list[tuple[float, float]], _Point]:
    """Each penalty tried with its held-out loss, and the point chosen."""
    folds = problem.lanes[1:]

    def point(penalty: float, converged: bool) -> _Point:
        loss = float(_log_losses(problem.y, problem.held_out).sum())
        mean = np.mean([lane.coef for lane in folds], axis=0)
        return _Point(penalty, loss, problem.held_out.copy(), mean, converged)

    # No gradient exceeds the number of rows, so this penalty leaves only intercepts to fit.
    problem.solve(problem.lanes, 2.0 * len(problem.y), settings.tolerance)
    largest = 1.001 * max(
        (np.abs(problem.table[:-1, 4 + lane.number]) / problem.costs).max(initial=0.0) / lane.share
        for lane in problem.lanes
        if lane.share
    )
    empty = point(float(largest), True)
    if largest < 1e-9 or not all(lane.has_minimum for lane in folds):
        return [(empty.penalty, empty.loss)], empty

    automatic = settings.penalties is None
    path, best = ([(empty.penalty, empty.loss)], empty) if automatic else ([], empty._replace(loss=np.inf))
    for penalty in settings.penalties or (largest * PATH).tolist():
        here = point(penalty, problem.solve(folds, penalty, min(FOLD_LOOSENESS * settings.tolerance, 1e-3), FOLD_SLACK))
        path.append((penalty, here.loss))
        if here.loss < best.loss:
            best = here
        elif automatic and (here.loss > best.loss + CLEAR_RISE or penalty < 1.01 * best.penalty * PATH[PATIENCE - 1]):
            break
    if settings.guard > 0:
        gains = np.bincount(
            person, _log_losses(problem.y, empty.out_of_fold) - _log_losses(problem.y, best.out_of_fold)
        )
        if not gains.sum() > settings.guard * np.sqrt(len(gains)) * gains.std():
            best = empty
    return path, best


def _log_losses(y: Floats, linear: Floats) -> Floats:
    return np.log1p(np.exp(-np.abs(linear))) + np.maximum((1 - 2 * y) * linear, 0)


def _stratified_folds(y: Floats, seed: int) -> NDArray[np.int8]:
    folds = np.empty(len(y), np.int8)
    shuffled = np.argsort(lottery(np.arange(len(y)), seed, "folds"))
    folds[shuffled[np.argsort(y[shuffled] > 0, kind="stable")]] = np.arange(len(y)) % FOLDS
    return folds


def _one_of(values: ArrayLike, name: str, length: int, choices: int) -> Floats:
    vector = as_vector(values, name, length)
    wrong = vector != np.clip(np.rint(vector), 0, choices - 1)
    if wrong.any():
        raise ValueError(f"{name} must hold whole numbers from 0 to {choices - 1}, not {vector[wrong][0]:g}.")
    return vector
