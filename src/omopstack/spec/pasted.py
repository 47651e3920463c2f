"""What blocks pasted from OHDSI's R packages have in common."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from omopstack.spec.base import Strict

MAX_DAYS = 9_999_999


def whole(value: Any) -> Any:
    """R has doubles only, and may write 100000 as 1e+05."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


Flag = Annotated[bool, Field(strict=True)]
Day = Annotated[int, Field(strict=True, ge=-MAX_DAYS, le=MAX_DAYS), BeforeValidator(whole)]
Days = Annotated[int, Field(strict=True, ge=0, le=MAX_DAYS), BeforeValidator(whole)]


class Pasted(Strict):
    """Settings that may carry R's attributes, as keys named `attr_*`."""

    model_config = Strict.model_config | {"json_schema_extra": {"patternProperties": {"^attr_": {}}}}

    @model_validator(mode="before")
    @classmethod
    def _without_attributes(cls, block: Any) -> Any:
        if not isinstance(block, dict):
            return block
        return {key: value for key, value in block.items() if not str(key).startswith("attr_")}
