"""Cells are the combinations of K outcomes. Outcome k is bit k of a cell's number: 00, 10, 01, 11."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Outcomes = NDArray[np.int8]
MAX_OUTCOMES = 10


def as_outcomes(Y: Any, rows: int) -> Outcomes:
    """Y as people by outcomes, every entry 0 or 1."""
    try:
        values = np.asarray(Y, np.float64)
    except (TypeError, ValueError):
        raise ValueError("Y must hold 0 or 1 for every person and outcome, with none missing.") from None
    if values.ndim != 2 or len(values) != rows or not 2 <= values.shape[1] <= MAX_OUTCOMES:
        raise ValueError(
            f"Y must have {rows} rows and a column for each of 2 to {MAX_OUTCOMES} outcomes, "
            f"but has shape {values.shape}."
        )
    wrong = np.argwhere((values != 0) & (values != 1))
    if len(wrong):
        row, column = wrong[0]
        raise ValueError(
            f"Y must hold 0 or 1, but row {row} of outcome {column + 1} is {values[row, column]:g}. "
            "Leave out people with an unknown outcome."
        )
    return values.astype(np.int8)


def cell_bits(outcomes: int) -> NDArray[np.intp]:
    """Cells by outcomes: 1 where the cell has the outcome."""
    return (np.arange(2**outcomes)[:, None] >> np.arange(outcomes)) & 1


def cell_names(outcomes: int) -> list[str]:
    """A name for each column of `predict_joint`, with outcome k as character k."""
    return ["".join(map(str, bits)) for bits in cell_bits(outcomes)]


def cell_of(Y: Outcomes) -> NDArray[np.intp]:
    return Y @ (1 << np.arange(Y.shape[1]))


def margins_of(cells: Floats) -> Floats:
    """The risk of each outcome: the sum of the cells that have it."""
    return np.minimum(cells @ cell_bits(cells.shape[1].bit_length() - 1), 1.0)


def independent_cells(without: Floats, with_: Floats) -> Floats:
    """Products of margins. Taking the risks of both sides keeps the precision of those near zero."""
    cells = np.ones((len(with_), 1))
    for k in range(with_.shape[1]):
        cells = np.hstack([cells * without[:, k, None], cells * with_[:, k, None]])
    return cells


def shift_pair(cells: Floats, covariance: Floats) -> Floats:
    """The four cells of two independent outcomes, given this covariance or the nearest that the margins allow."""
    allowed = np.clip(covariance, -np.minimum(cells[:, 0], cells[:, 3]), np.minimum(cells[:, 1], cells[:, 2]))
    return cells + allowed[:, None] * np.array([1, -1, -1, 1])
