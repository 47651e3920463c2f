"""What the stacking benchmarks share: held-out sites and their scores."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import logit, xlogy
from sklearn.metrics import roc_auc_score

from benchmarks.common import print_table
from omopstack.models.lasso import Design, fit_lasso
from omopstack.models.logistic import fit_logistic
from omopstack.models.stacking import METHODS, NotEstimable, Patients, Source, StackSettings, fit_combiner


class Site:
    """A site's people, and the base model that it sends to the others."""

    def __init__(self, design: Design, y: np.ndarray, age: np.ndarray | None, sex: np.ndarray | None) -> None:
        self.design, self.y, self.age, self.sex = design, y, age, sex
        self.model = fit_lasso(design, y)
        self.auc = roc_auc_score(y, self.model.out_of_fold)
        self.means = design.column_sums() / len(y)


@dataclass
class Task:
    """A held-out site. `truth` holds each person's true risk where it is known, and otherwise the outcome."""

    patients: Patients
    y: np.ndarray
    truth: np.ndarray
    others: Sequence[Site]

    @classmethod
    def of(cls, site: Site, truth: np.ndarray, sites: Sequence[Site]) -> "Task":
        others = [other for other in sites if other is not site]
        logits = site.design.dot(np.transpose([other.model.coef for other in others]))
        logits += [other.model.intercept for other in others]
        return cls(Patients(logits, site.age, site.sex, site.design), site.y, truth, others)

    def risk(self, method: str, sample: np.ndarray, scored: np.ndarray) -> np.ndarray:
        local, sources = self.patients.take(sample), []
        compares = method == "fusion_similarity" and len(local)
        means = local.covariates().column_sums(local.rows) / len(local) if compares else None
        for other in self.others:
            used, age = other.model.coef != 0, None if other.age is None else other.age.mean()
            sources.append(Source(other.auc, age, other.means[used], None if means is None else means[used]))
        return fit_combiner(method, local, self.y[sample], sources, StackSettings()).risk(self.patients.take(scored))

    def curve(
        self, order: np.ndarray, budgets: Sequence[int], methods: Iterable[str] = METHODS
    ) -> Iterator[dict[str, object]]:
        """Scores of the methods on nested samples, all on the people beyond the largest."""
        scored = np.sort(order[max(budgets) :])
        for method in methods:
            for labels in budgets:
                try:
                    risk = self.risk(method, np.sort(order[:labels]), scored)
                except NotEstimable:
                    figures = {"auc": None, "log_loss": None}
                else:
                    figures = {"auc": auc(risk, self.truth[scored]), "log_loss": log_loss(risk, self.truth[scored])}
                yield {"method": method, "labels": labels, **figures}


def auc(risk: np.ndarray, truth: np.ndarray) -> float:
    """The AUC; given true risks, its expected value."""
    group = np.unique(risk, return_inverse=True)[1]
    cases, others = np.bincount(group, truth), np.bincount(group, 1 - truth)
    return float(cases @ (np.cumsum(others) - others / 2) / (cases.sum() * others.sum()))


def log_loss(risk: np.ndarray, truth: np.ndarray) -> float:
    risk = np.clip(risk, 1e-15, 1 - 1e-15)
    return float(-np.mean(xlogy(truth, risk) + xlogy(1 - truth, 1 - risk)))


def calibration_intercept(risk: np.ndarray, truth: np.ndarray) -> float:
    return float(fit_logistic(np.ones((len(risk), 1)), truth, offset=logit(risk)).coef[0])


def print_curves(scores: pl.DataFrame, figure: str, title: str) -> None:
    print_table(title, scores.pivot("labels", index="method", values=figure, aggregate_function="mean"))
