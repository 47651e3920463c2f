"""Checked vectors with one entry per row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_vector(values: Any, name: str, length: int) -> NDArray[np.float64]:
    """One finite number per row, such as an age or an offset."""
    try:
        vector = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    check_length(vector, name, length)
    if not np.isfinite(vector).all():
        raise ValueError(f"{name} is missing or infinite in row {np.argmin(np.isfinite(vector))}.")
    return vector


def as_people(groups: Any, length: int) -> NDArray[np.int64]:
    """A person's id per row. Integers stay as they are; other labels are numbered in sorted order."""
    labels = np.asarray(groups)
    check_length(labels, "groups", length)
    if labels.dtype.kind in "iu":
        return labels.astype(np.int64)
    if any(label is None or str(label) in ("nan", "<NA>") for label in set(labels.tolist())):
        raise ValueError("groups has missing values; give every row its person's id.")
    return np.unique(labels, return_inverse=True)[1].astype(np.int64)


def check_length(vector: NDArray[Any], name: str, length: int) -> None:
    if vector.shape != (length,):
        raise ValueError(f"{name} must have one entry for each of the {length} rows, but has shape {vector.shape}.")
