"""Multinomial logistic regression by Newton's method, where each class may have its own columns and offset."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from omopstack.models.joint.cells import Floats
from omopstack.models.logistic import pseudo_inverse

MAX_STEPS = 60
BLOCK = 2**18  # numbers held at once while summing the Hessian


@dataclass(frozen=True)
class SoftmaxFit:
    """`coef` holds the coefficients of classes 1, 2, ... one after another. Class 0 is the reference."""

    coef: Floats
    covariance: Floats
    converged: bool


def class_risks(log_ratios: Floats) -> Floats:
    """Classes by people, from the log of each class's risk over that of class 0."""
    scores = np.vstack([np.zeros(log_ratios.shape[1]), log_ratios])
    scores -= scores.max(axis=0)
    np.exp(scores, out=scores)
    scores *= 1 / scores.sum(axis=0)
    return scores


def fit_softmax(
    designs: Sequence[Floats],
    classes: NDArray[np.intp],
    precision: Floats,
    offset: Floats | float = 0.0,
    start: Floats | None = None,
) -> SoftmaxFit:
    """The mode under independent normal priors. Each design is columns by people; `offset` is classes by people."""
    occurred = classes * len(classes) + np.arange(len(classes))
    ends = np.cumsum([len(design) for design in designs])
    spans = [slice(end - len(design), end) for design, end in zip(designs, ends, strict=True)]
    observed = np.concatenate([design @ (classes == number) for number, design in enumerate(designs, 1)])

    def predictors(coef: Floats) -> Floats:
        return np.array([np.dot(coef[span], design) for span, design in zip(spans, designs, strict=True)])

    def evaluate(coef: Floats) -> tuple[float, Floats]:
        risks = class_risks(predictors(coef) + offset)
        return precision @ coef**2 / 2 - np.log(risks.take(occurred) + 1e-300).sum(), risks[1:]

    coef = np.zeros(len(precision)) if start is None else start
    loss, risks = evaluate(coef)
    for _ in range(MAX_STEPS):
        expected = np.concatenate([design @ risk for design, risk in zip(designs, risks, strict=True)])
        gradient = observed - expected - precision * coef
        covariance = pseudo_inverse(_information(designs, risks, spans) + np.diag(precision))
        step = covariance @ gradient
        reach = np.abs(predictors(step)).max()
        # Under separation the gain vanishes too, but the steps stay long.
        if reach < 1e-4 or step @ gradient < 1e-12 * (1 + loss):
            return SoftmaxFit(coef + step, covariance, bool(reach < 0.1))
        for size in min(1, 20 / reach) * 0.5 ** np.arange(30):
            trial, trial_risks = evaluate(coef + size * step)
            if trial < loss:
                coef, loss, risks = coef + size * step, trial, trial_risks
                break
        else:
            break
    return SoftmaxFit(coef, covariance, False)


def _information(designs: Sequence[Floats], risks: Floats, spans: Sequence[slice]) -> Floats:
    width = spans[-1].stop
    total = np.zeros((width, width))
    rows = max(BLOCK // width, 256)
    for first in range(0, risks.shape[1], rows):
        block = slice(first, first + rows)
        weighted = np.empty((width, len(risks[0, block])))
        for design, risk, span in zip(designs, risks, spans, strict=True):
            np.multiply(design[:, block], risk[block], out=weighted[span])
            total[span, span] += design[:, block] @ weighted[span].T
        total -= weighted @ weighted.T
    return total
