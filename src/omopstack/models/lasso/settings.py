"""The settings of a lasso."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any


@dataclass(frozen=True)
class LassoSettings:
    """One object that reaches every fold and the final fit.

    penalty: minimise summed log loss + penalty * sum|coef| on the columns as given. None chooses it by
        cross-validation, on tidied and scaled columns.
    tolerance: a fit ends when a further step would lower its objective by less than this share.
    min_fraction: cross-validation drops columns that are non-zero in a smaller share of the rows.
    penalties: cross-validate exactly these, in place of a falling path that stops once the held-out loss turns.
    fit_intercept: without an intercept, no column counts as redundant.
    guard: keep the empty model unless the held-out gain over it exceeds this many standard errors.
    """

    penalty: float | None = None
    tolerance: float = 1e-8
    min_fraction: float = 0.001
    penalties: tuple[float, ...] | None = None
    fit_intercept: bool = True
    guard: float = 0.0

    def __post_init__(self) -> None:
        if self.penalty is not None:
            _check("penalty", self.penalty)
        _check("tolerance", self.tolerance, below=1)
        _check("min_fraction", self.min_fraction, below=1)
        _check("guard", self.guard)
        if self.tolerance == 0:
            raise ValueError("tolerance must be above 0.")
        if self.penalties is not None:
            if self.penalty is not None:
                raise ValueError("Give either one penalty or a list of penalties to choose from, not both.")
            if isinstance(self.penalties, Real) or len(self.penalties) == 0:
                raise ValueError(f"penalties must be a list of at least one number, not {self.penalties!r}.")
            for penalty in self.penalties:
                _check("Each of the penalties", penalty)
            object.__setattr__(self, "penalties", tuple(sorted(set(map(float, self.penalties)), reverse=True)))


def _check(name: str, value: Any, below: float = math.inf) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < below:
        limit = "" if below == math.inf else f" and below {below}"
        raise ValueError(f"{name} must be a finite number of at least 0{limit}, not {value!r}.")
