"""Joins the records of one person and concept into eras, as the CDM's conventions ask."""

import numpy as np

from omopstack.simulation.chart import Columns
from omopstack.simulation.people import Ints

PERSISTENCE_DAYS = 30
_SPAN = 2**14  # more days than lie between any two records of a person


def eras(person: Ints, concept: Ints, day: Ints, end: Ints) -> Columns:
    """A row per era, with its number of records and the days between them that none covers."""
    concepts, rank = np.unique(concept, return_inverse=True)
    # One time line for all: each pair of person and concept has a stretch of its own, far from the next.
    shift = (person * len(concepts) + rank) * _SPAN
    order = np.argsort(shift + day)
    shift = shift[order]
    start, reach = day[order] + shift, np.maximum.accumulate(end[order] + shift)
    pause = start - np.concatenate([start[:1] - _SPAN, reach[:-1]])
    opens = pause > PERSISTENCE_DAYS
    first = np.flatnonzero(opens)
    count = np.diff(first, append=len(order))
    return {
        "person": person[order[first]],
        "concept": concept[order[first]],
        "day": day[order[first]],
        "end": (reach - shift)[first + count - 1],
        "count": count,
        "gap": np.add.reduceat(np.where(opens, 0, np.maximum(pause - 1, 0)), first),
    }
