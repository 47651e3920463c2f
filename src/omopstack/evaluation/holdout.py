"""One repeat at a held-out database: draw nested label samples, fit each method on them, predict for the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from omopstack.models.stacking import (
    LABEL_FREE,
    LinearCombiner,
    NotEstimable,
    Patients,
    Source,
    StackSettings,
    fit_combiner,
)
from omopstack.sampling import draw_order, folds_of, leaves_enough

Index = NDArray[np.intp]
CONSTANT = 1e-12


@dataclass(frozen=True)
class Split:
    """Positions in a study population: a sample for each feasible budget, and those outside them all."""

    samples: dict[int, Index]
    largest: Index
    test: Index

    @classmethod
    def draw(cls, people: NDArray[np.int64], budgets: Sequence[int], seed: int, repeat: int) -> "Split":
        place = draw_order(people, seed, f"labels:{repeat}")
        count = int(place.max(initial=-1)) + 1
        samples = {budget: np.flatnonzero(place < budget) for budget in budgets if leaves_enough(count, budget)}
        labelled = place < max(samples, default=0)
        return cls(samples, np.flatnonzero(labelled), np.flatnonzero(~labelled))


class Attempt(NamedTuple):
    """A method's risks for the scored people, or the status that says why there are none."""

    method: str
    labels: int
    status: str = "ok"
    risk: NDArray[np.float64] | None = None


def with_folds(sample: Patients, seed: int) -> Patients:
    assert sample.people is not None
    return replace(sample, folds=folds_of(sample.people, seed))


@dataclass(frozen=True)
class Holdout:
    """`sources` names the columns of `patients.logits`; `absent` are databases that sent no model for the outcome.

    Only `split`'s samples are ever fitted on. Where `scorable` is false nothing is fitted at all.
    """

    patients: Patients
    y: NDArray[np.bool_]
    split: Split
    sources: dict[str, Source]
    absent: Sequence[str]
    settings: StackSettings
    lasso_events: int
    scorable: bool
    _custom: dict[int, LinearCombiner] = field(default_factory=dict)
    """By budget, for `adaptive`, which would otherwise fit the same lasso again."""

    @cached_property
    def _test(self) -> Patients:
        return self.patients.take(self.split.test)

    def label_free(self, methods: Sequence[str]) -> Iterator[Attempt]:
        for column, name in enumerate(self.sources):
            if self.scorable:
                yield _scored(f"single:{name}", 0, expit(self._test.logits[:, column]))
            else:
                yield Attempt(f"single:{name}", 0, "too_few_events")
        yield from (Attempt(f"single:{name}", 0, "no_model") for name in self.absent)
        yield from (self._attempt(method, 0, self.split.largest) for method in methods if method in LABEL_FREE)

    def at_budget(self, methods: Sequence[str], budget: int) -> Iterator[Attempt]:
        sample = self.split.samples.get(budget)
        for method in methods:
            if method not in LABEL_FREE:
                yield (
                    Attempt(method, budget, "budget_too_large")
                    if sample is None
                    else self._attempt(method, budget, sample)
                )

    def _attempt(self, method: str, labels: int, index: Index) -> Attempt:
        if not self.scorable:
            return Attempt(method, labels, "too_few_events")
        sample, y = with_folds(self.patients.take(index), self.settings.seed), self.y[index]
        assert sample.people is not None
        if method == "custom" and min(len(np.unique(sample.people[side])) for side in (y, ~y)) < self.lasso_events:
            return Attempt(method, labels, "too_few_events")
        if method != "custom" and not self.sources:
            return Attempt(method, labels, "no_base_models")
        sources, custom = list(self.sources.values()), self._custom.get(labels)
        try:
            combiner = fit_combiner(method, sample, y if labels else None, sources, self.settings, custom=custom)
        except NotEstimable as error:
            return Attempt(method, labels, error.status)
        if method == "custom" and isinstance(combiner, LinearCombiner):
            self._custom[labels] = combiner
        return _scored(method, labels, combiner.risk(self._test))


def _scored(method: str, labels: int, risk: NDArray[np.float64]) -> Attempt:
    constant = np.ptp(risk) <= CONSTANT * risk.max()
    return Attempt(method, labels, "empty_model") if constant else Attempt(method, labels, "ok", risk)
