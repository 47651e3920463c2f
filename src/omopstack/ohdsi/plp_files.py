"""The files in a folder that PLP's `savePlpModel` wrote, as far as scoring needs them."""

from pathlib import Path
from typing import Annotated, Any, Self

import polars as pl
from pydantic import AliasChoices, BeforeValidator, Field, model_validator

from omopstack.errors import OmopstackError
from omopstack.ohdsi.r_json import MAX_BYTES, RObject, Vector, Whole, as_list
from omopstack.ohdsi.settings import Block
from omopstack.spec.reading import read_bytes

INTERCEPT = "(Intercept)"
_LARGEST = 1e12
Number = Annotated[float, Field(ge=-_LARGEST, le=_LARGEST)]


class Coefficients(RObject):
    betas: Vector[Number]
    covariate_ids: Vector[Annotated[Whole | None, BeforeValidator(lambda id_: None if id_ == INTERCEPT else id_)]]
    """None stands for the intercept."""

    @model_validator(mode="before")
    @classmethod
    def _named_vector(cls, data: Any) -> Any:
        """PLP 5's form."""
        if isinstance(data, dict) and INTERCEPT in data:
            return {"betas": list(data.values()), "covariateIds": list(data)}
        return data

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if not len(self.betas) == len(self.covariate_ids) == len(set(self.covariate_ids)) > 0:
            raise ValueError("should hold one beta for each covariate id. Get the model again from its source")
        return self


class Fit(RObject):
    coefficients: Coefficients


class Divisors(RObject):
    covariate_id: Vector[Whole]
    max_value: Vector[Any]

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.covariate_id) != len(self.max_value):
            raise ValueError("should hold one maxValue for each covariateId. Get the model again from its source")
        return self


class Tidying(RObject):
    norm_factors: Annotated[Divisors | None, BeforeValidator(lambda value: value or None)] = None


class Preprocessing(RObject):
    feature_engineering: Any = None
    tidy_covariates: Annotated[Tidying | None, BeforeValidator(lambda value: value or None)] = None


class Design(RObject):
    target_id: Whole | None = None
    outcome_id: Whole | None = None
    covariate_settings: Vector[Block]
    population_settings: Block | None = None


class Training(RObject):
    development_database: Any = None
    hyper_param_search: Any = None
    target_id: Whole | None = Field(None, validation_alias=AliasChoices("targetId", "cohortId"))
    outcome_id: Whole | None = None

    @property
    def auc(self) -> float | None:
        """The cross-validated AUC. PLP 5 kept only each fold's, so there it is their mean."""
        search = self.hyper_param_search if isinstance(self.hyper_param_search, dict) else {}
        rows = zip(*(as_list(search.get(column)) for column in ("metric", "fold", "value")), strict=False)
        values = [value for metric, fold, value in rows if (metric, fold) == ("AUC", "CV")][:1]
        values = values or [value for key, value in search.items() if key.startswith("fold_auc")]
        usable = values and all(isinstance(value, int | float) and 0 <= value <= 1 for value in values)
        return sum(values) / len(values) if usable else None


def read_importance(path: Path) -> dict[int, dict[str, Any]]:
    """The rows of covariateImportance.csv by covariate id. R on Windows may write its names in Latin-1."""
    ids = ("covariateId", "conceptId", "valueAsConceptId")
    try:
        table = pl.read_csv(read_bytes(path, MAX_BYTES), infer_schema=False, null_values="NA", encoding="utf8-lossy")
        numbers = [pl.col(name).cast(pl.Float64).cast(pl.Int64) for name in ids if name in table.columns]
        if table.is_empty():
            return {}
        table = table.with_columns(*numbers, pl.col("covariateValue").cast(pl.Float64))
        return table.rows_by_key("covariateId", named=True, unique=True)
    except pl.exceptions.PolarsError as error:
        raise OmopstackError(
            f"{path}: is cut off, or not the table that PLP writes ({str(error).splitlines()[0][:120]}). "
            "Get the model again from its source."
        ) from None
