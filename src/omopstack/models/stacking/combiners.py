"""Fitted stacks. A person's risk never depends on who else is scored."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import expit

from omopstack.models.stacking.sample import Patients


class Combiner(Protocol):
    def risk(self, patients: Patients) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class LinearCombiner:
    """Log-odds that are linear in the base log-odds, in age (years) and sex (1 for female), and in local covariates.

    local: coefficients on the design's columns, or None if there are none.
    sample_logit: log-odds of the rows that it was fitted to, with any lasso's part taken from the fold that left the
        row out. None for a method that uses no labels.
    """

    intercept: float
    weights: np.ndarray
    age: float = 0.0
    sex: float = 0.0
    local: np.ndarray | None = None
    sample_logit: np.ndarray | None = None

    def logit(self, patients: Patients) -> np.ndarray:
        total = self.intercept + weighted_sum(patients.logits, self.weights)
        if self.age:
            total += self.age * patients.needed("age")
        if self.sex:
            total += self.sex * patients.needed("sex")
        if self.local is not None:
            total += patients.covariates().dot(self.local, patients.rows)
        return total

    def risk(self, patients: Patients) -> np.ndarray:
        return expit(self.logit(patients))


@dataclass(frozen=True, eq=False)
class Fusion:
    """A weighted mean of the base models' risks."""

    weights: np.ndarray

    def risk(self, patients: Patients) -> np.ndarray:
        return np.minimum(weighted_sum(expit(patients.logits), self.weights), 1)


@dataclass(frozen=True, eq=False)
class RiskRegression:
    """A logistic regression on the base models' risks."""

    intercept: float
    weights: np.ndarray

    def risk(self, patients: Patients) -> np.ndarray:
        return expit(self.intercept + weighted_sum(expit(patients.logits), self.weights))


@dataclass(frozen=True, eq=False)
class AgeExperts:
    """The risk from the base model whose site's mean age is nearest to the person's. Tied models are averaged."""

    mean_ages: np.ndarray

    def risk(self, patients: Patients) -> np.ndarray:
        distance = np.abs(patients.needed("age")[:, None] - self.mean_ages)
        nearest = distance == distance.min(axis=1, keepdims=True)
        return (expit(patients.logits) * nearest).sum(axis=1) / nearest.sum(axis=1)


def weighted_sum(table: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`table @ weights`, column by column: BLAS rounds a row according to its place, which would break ties."""
    total = np.zeros(len(table))
    for column, weight in zip(table.T, weights, strict=True):
        total += weight * column
    return total
