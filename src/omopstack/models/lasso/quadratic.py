"""Kernels that build the quadratic model of the loss on a few columns, and minimise it under the penalty."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from omopstack.models.lasso.packed import Floats, Packed, kernel


@kernel
def add_rows(X: Packed, weights: Floats, quantum: float, places: NDArray[np.int32], gram: Floats, held: Floats) -> None:
    """Sums weight * x x' into `gram`, each pair of columns on one side of the diagonal only. The last column is all 1.

    Rows lighter than `quantum` are sampled in proportion to their weight, and then count as that much.
    `held` counts the rows used that have each column.
    """
    size = len(gram)
    found, values, dense = np.zeros(size + 1, np.uint32), np.zeros(size + 1), np.zeros(size)
    owed = quantum / 2
    for row in range(len(weights)):
        weight = weights[row]
        if weight < quantum or weight == 0:
            owed += weight
            if owed <= quantum:
                continue
            owed -= quantum
            weight = quantum
        count = np.uint64(0)
        for entry in range(X.one_starts[row], X.one_starts[row + 1]):
            place = places[X.one_columns[entry]]
            found[count] = place
            count += np.uint64(place >= 0)
        ones = count
        for entry in range(X.value_starts[row], X.value_starts[row + 1]):
            place = places[X.value_columns[entry]]
            found[count] = place
            values[count] = X.values[entry]
            count += np.uint64(place >= 0)
        found[count] = size - 1
        values[count] = 1.0
        count += np.uint64(1)
        for i in range(ones):
            values[i] = 1.0
        if 3 * np.int64(count) > size:  # whole lines of the matrix can be vectorised
            for i in range(count):
                dense[found[i]] = values[i]
            for i in range(count):
                a, scaled = found[i], weight * values[i]
                held[a] += 1.0
                for b in range(a + 1):
                    gram[a, b] += scaled * dense[b]
            for i in range(count):
                dense[found[i]] = 0.0
        else:
            for i in range(count):
                a, scaled = found[i], weight * values[i]
                held[a] += 1.0
                for j in range(i + np.uint64(1)):
                    gram[a, found[j]] += scaled * values[j]


@kernel
def finish(gram: Floats, quantum: float, held: Floats, scales: Floats, centre: bool, means: Floats) -> None:
    """Makes `gram` symmetric and, with `centre`, eliminates the intercept by taking out the columns' weighted means.

    The diagonal is raised by about one sampled row, so that what the sample missed does not look flat.
    """
    size = len(gram) - 1
    for a in range(size):
        means[a] = gram[size, a] + gram[a, size]
        means[a] *= 1 / gram[size, size] if centre else 0.0
    for a in range(size):
        total = means[a] * gram[size, size]
        for b in range(a):
            gram[a, b] = gram[b, a] = gram[a, b] + gram[b, a] - total * means[b]
        spread = max(gram[a, a] - total * means[a], 0.0)
        unseen = 0.0 if quantum == 0 else spread / held[a] if spread > 0 else quantum * scales[a] ** 2
        gram[a, a] = max(spread * (1 + 1e-10) + 1e-13 * gram[a, a] + 0.5 * unseen, 1e-100)


@kernel
def descend(gram: Floats, costs: Floats, coef: Floats, slope: Floats, sweeps: int, share: float, floor: float) -> bool:
    """Coordinate descent, which keeps `slope` the model's gradient at `coef`.

    True once a sweep gains no more than `floor`, or than `share` of the gain of all sweeps.
    """
    size = len(coef)
    total = 0.0
    for _ in range(sweeps):
        gain = 0.0
        for a in range(size):
            pull = coef[a] * gram[a, a] - slope[a]
            new = math.copysign(max(abs(pull) - costs[a], 0.0), pull) / gram[a, a]
            change = new - coef[a]
            if change != 0:
                coef[a] = new
                gain += 0.5 * gram[a, a] * change * change
                for b in range(size):
                    slope[b] += change * gram[a, b]
        total += gain
        if not gain > max(floor, share * total):
            return True
    return False


@njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, fastmath={"reassoc"})
def solve_in_place(matrix: Floats, vector: Floats) -> None:
    """Solves a positive definite system by Cholesky's method. LAPACK's result would depend on its thread count."""
    size = len(vector)
    for a in range(size):
        for b in range(a + 1):
            known = 0.0
            for c in range(b):
                known += matrix[a, c] * matrix[b, c]
            if b < a:
                matrix[a, b] = (matrix[a, b] - known) / matrix[b, b]
                vector[a] -= matrix[a, b] * vector[b]
            else:
                matrix[a, a] = math.sqrt(max(matrix[a, a] - known, 1e-12 * matrix[a, a]))
        vector[a] /= matrix[a, a]
    for a in range(size - 1, -1, -1):
        vector[a] /= matrix[a, a]
        for b in range(a):
            vector[b] -= matrix[a, b] * vector[a]


class Quadratic:
    """The curvature of the loss on a working set of columns, with the intercept eliminated."""

    def __init__(self, X: Packed, weights: Floats, columns: NDArray, scales: Floats, sample: int, centre: bool) -> None:
        size = len(columns)
        places = np.full(len(scales), -1, np.int32)
        places[columns] = np.arange(size)
        quantum = weights.sum() / sample if 2 * sample < len(weights) else 0.0
        held = np.zeros(size + 1)
        self.columns, self.centre = columns, centre
        self.gram, self.means = np.zeros((size + 1, size + 1)), np.empty(size)
        add_rows(X, weights, quantum, places, self.gram, held)
        finish(self.gram, quantum, held, scales[columns], centre, self.means)

    def step(
        self, start: Floats, gradient: Floats, intercept_gradient: float, costs: Floats, floor: float
    ) -> tuple[Floats, float, float]:
        """The coefficients that minimise the penalised model, the intercept's change, and the gain expected."""
        first_slope = gradient - intercept_gradient * self.means
        coef, slope = start.copy(), first_slope.copy()
        for _ in range(50):
            if descend(self.gram, costs, coef, slope, 20 + len(coef) // 8, 1e-4, floor):
                break
            self._jump(coef, slope, costs)
        change = coef - start
        gain = (costs * (np.abs(start) - np.abs(coef)) - 0.5 * (first_slope + slope) * change).sum()
        if not self.centre:
            return coef, 0.0, gain
        alone = -intercept_gradient / self.gram[-1, -1]
        return coef, alone - (self.means * change).sum(), gain - 0.5 * intercept_gradient * alone

    def _jump(self, coef: Floats, slope: Floats, costs: Floats) -> None:
        """Where descent crawls among collinear columns: solves for the non-zero coefficients, given their signs.

        A coefficient that reaches zero on the way stays there, and the rest are solved for again.
        """
        for _ in range(8):
            active = np.flatnonzero(coef)
            lines, old = self.gram[active, :-1], coef[active]
            change = -slope[active] - np.copysign(costs[active], old)
            solve_in_place(lines.take(active, axis=1), change)
            overshoot = np.where(costs[active] > 0, -change / old, 0.0)
            worst = overshoot.max(initial=1.0)
            change /= worst
            change[overshoot == worst] = -old[overshoot == worst]
            coef[active] += change
            slope += (lines * change[:, None]).sum(axis=0)
            if worst == 1:
                return
