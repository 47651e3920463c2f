"""Proximal Newton steps for up to four models that share each pass over the rows."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from omopstack.models.lasso import packed
from omopstack.models.lasso.design import Design
from omopstack.models.lasso.packed import Floats, Indices
from omopstack.models.lasso.quadratic import Quadratic
from omopstack.models.lasso.simd import LANES

MAX_PASSES = 500
MAX_WORKING_SET = 4096  # its matrix takes 134 MB; a larger model is solved a block at a time
SAMPLE_PER_COLUMN = 16
MIN_SAMPLE = 2000
NEAR = 0.85
NEW = 40


class Problem:
    """The training rows and the models being fitted to them: lane 0 on all rows, lane k + 1 without fold k."""

    def __init__(
        self,
        design: Design,
        y: Floats,
        offset: Floats,
        folds: NDArray[np.int8] | None,
        scales: Floats,
        costs: Floats,
        fit_intercept: bool,
    ) -> None:
        self.X, self.y, self.offset = design.packed, y, offset
        self.scales, self.costs, self.fit_intercept = scales, costs, fit_intercept
        self.folds = np.full(len(y), LANES - 2, np.int8) if folds is None else folds
        count = 1 if folds is None else LANES
        self.table = packed.new_table(design.shape[1] + 1)
        self.losses, self.weights, self.held_out = np.zeros(LANES), np.empty((count, len(y))), np.empty(len(y))
        self.lanes = [Lane(self, number) for number in range(count)]
        self.evaluate()

    def evaluate(self) -> None:
        for lane in self.lanes:
            self.table[:, lane.number] = lane.coef
        out = (self.losses, self.weights, self.held_out)
        packed.evaluate(self.X, self.y, self.offset, self.folds, self.table, len(self.lanes), out)

    def solve(self, lanes: Sequence["Lane"], penalty: float, tolerance: float, slack: float = 0.0) -> bool:
        """Brings the lanes to their minima, and says whether they got there.

        A column outside a lane's working set is let in once its gradient passes its penalty by the share `slack`.
        """
        moving = [lane for lane in lanes if lane.has_minimum]
        for lane in moving:
            lane.begin(penalty, tolerance, slack)
        for _ in range(MAX_PASSES):
            moving = [lane for lane in moving if lane.advance(self)]
            if not moving:
                return all(lane.has_minimum for lane in lanes)
            self.evaluate()
        return False


class Lane:
    """One model. `coef` ends with the intercept, and the problem's last evaluation is always at `coef`."""

    def __init__(self, problem: Problem, number: int) -> None:
        self.number = number
        used = problem.folds != number - 1
        rows, events = int(used.sum()), float(problem.y[used].sum())
        self.share = rows / len(used)
        self.unit_costs = problem.costs
        self.has_minimum = 0 < events < rows if problem.fit_intercept else rows > 0
        self.coef = np.zeros(len(problem.costs) + 1)
        if problem.fit_intercept and rows:
            prior = 0.0 if self.has_minimum else 0.5
            self.coef[-1] = math.log((events + prior) / (rows - events + prior)) - problem.offset[used].mean()

    def begin(self, penalty: float, tolerance: float, slack: float) -> None:
        self.costs = penalty * self.share * self.unit_costs
        self.tolerance, self.slack = tolerance, slack
        self.model: Quadratic | None = None
        self.effort = 1
        self.origin, self.origin_objective, self.gain = self.coef, math.inf, math.inf

    def advance(self, problem: Problem) -> bool:
        """Moves `coef` to the next point to evaluate; False if it is at the minimum."""
        active = np.flatnonzero(self.coef[:-1])
        objective = problem.losses[self.number] + (self.costs[active] * np.abs(self.coef[active])).sum()
        enough = max(self.tolerance, 1e-14) * max(objective, 1e-3)
        if not objective <= self.origin_objective * (1 + 1e-13):
            self.coef = self.origin + 0.4 * (self.coef - self.origin)
            self.model = None
            return True
        gradient = problem.table[:, LANES + self.number].copy()
        pull = np.abs(gradient[:-1])
        wanted = pull > self.costs * (1 + self.slack)
        wanted[active] = True
        if self.model is not None:
            wanted[self.model.columns] = False
            if not wanted.any():
                target, gain = self._step(self.model, gradient, enough)
                if gain <= enough or gain < 0.2 * self.gain:
                    return self._move(target, gain, objective, enough)
                self.effort *= 2
        columns = self._working_set(gradient[:-1], active, problem.scales)
        sample = self.effort * max(MIN_SAMPLE, SAMPLE_PER_COLUMN * len(columns))
        weights = problem.weights[self.number]
        self.model = Quadratic(problem.X, weights, columns, problem.scales, sample, problem.fit_intercept)
        return self._move(*self._step(self.model, gradient, enough), objective, enough)

    def _working_set(self, gradient: Floats, active: Indices, scales: Floats) -> Indices:
        """The non-zero columns, and those of the rest that are nearest to entering."""
        excess = (np.abs(gradient) - NEAR * self.costs) / scales
        room = 2 * len(active) + NEW
        if room > MAX_WORKING_SET:
            room = MAX_WORKING_SET
        if len(active) < room - NEW // 2:
            excess[active] = math.inf
        else:
            excess = (np.abs(gradient) - self.costs) / scales
            excess[active] = np.abs(gradient[active] + np.copysign(self.costs, self.coef[:-1])[active]) / scales[active]
        columns = np.flatnonzero(excess > 0)
        if len(columns) > room:
            columns = np.sort(columns[np.argsort(-excess[columns], kind="stable")[:room]])
        return columns

    def _step(self, model: Quadratic, gradient: Floats, enough: float) -> tuple[Floats, float]:
        columns, target = model.columns, self.coef.copy()
        target[columns], shift, gain = model.step(
            self.coef[columns], gradient[columns], gradient[-1], self.costs[columns], 1e-6 * enough
        )
        target[-1] += shift
        return target, gain

    def _move(self, target: Floats, gain: float, objective: float, enough: float) -> bool:
        if gain <= enough:
            return False
        self.origin, self.origin_objective, self.gain = self.coef, objective, gain
        self.coef = target
        return True
