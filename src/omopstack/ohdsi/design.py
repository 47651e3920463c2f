"""One PLP model design: what of it a study can say, and in words what it cannot."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from omopstack.ohdsi.r_json import RObject, Vector, Whole, parse_at, printable
from omopstack.ohdsi.settings import Block, covariate_settings, population_settings, split_known, terse
from omopstack.ohdsi.specification import unknown
from omopstack.spec.covariates import CovariateSettings
from omopstack.spec.pasted import whole
from omopstack.spec.population import RestrictSettings

_NO_SUCH = "a study has no such setting"
_REASONS = {
    "modelSettings": "every base model is a lasso logistic regression, with its penalty chosen by cross-validation",
    "hyperparameterSettings": "the lasso's penalty is chosen by 3-fold cross-validation",
    "featureEngineeringSettings": "covariates are used as they are built",
    "sampleSettings": "no class is under- or over-sampled",
    "preprocessSettings": "rare and redundant covariates are always dropped, and the rest scaled",
    "splitSettings": "a base model uses all of its site's people, and is tested at the other sites",
    "executeSettings": "no step can be switched off",
}
_LONGEST_LIST = 200


class _Design(RObject):
    target_id: Whole
    outcome_id: Whole
    covariate_settings: Vector[Block] = Field(default_factory=list)
    population_settings: Block | None = None
    restrict_plp_data_settings: Block | None = None
    split_settings: Block | None = None


class _Sample(RObject):
    sample_size: Whole | None = Field(None, ge=1, lt=2**31)


@dataclass(frozen=True)
class Design:
    target_id: int
    outcome_id: int
    settings: Block
    """Under the keys of study.json."""
    seed: int | None
    left_behind: list[str]


def read_design(data: Any, path: Path, place: str) -> Design:
    design = parse_at(_Design, data, path, place)
    left = []

    def leave(key: str, value: Any, reason: str) -> None:
        if listed := list(_leaves(value, "")):
            more = f", and {len(listed) - _LONGEST_LIST} more" if listed[_LONGEST_LIST:] else ""
            left.append(f"{printable(key)}: {reason}. Not used: {', '.join(listed[:_LONGEST_LIST])}{more}.")

    covariates, others = covariate_settings(design.covariate_settings, path, f"{place}.covariateSettings")
    for block in others:
        leave("covariateSettings", block, "a study builds one set of FeatureExtraction's standard covariates")
    if others and covariates is None:
        left.append("covariateSettings: none of them can be built, so FeatureExtraction's default set stands in.")
    population, rest = population_settings(design.population_settings, path, f"{place}.populationSettings")
    leave("populationSettings", rest, _NO_SUCH)
    block, within = dict(design.restrict_plp_data_settings or {}), f"{place}.restrictPlpDataSettings"
    sample = parse_at(_Sample, {"sampleSize": block.pop("sampleSize", None) or None}, path, within)
    restrictions, rest = split_known(RestrictSettings, block, path, within)
    leave("restrictPlpDataSettings", rest, _NO_SUCH)
    if sample.sample_size:
        left.append("restrictPlpDataSettings.sampleSize: is now sampleSize, which counts people rather than entries.")

    split = dict(design.split_settings or {})
    seed = whole(split.get("seed"))
    if type(seed) is int and 0 <= seed < 2**31:
        del split["seed"]
    else:
        seed = None
    for key, value in ({key: data[key] for key in unknown(design)} | {"splitSettings": split}).items():
        leave(key, value, _REASONS.get(key, _NO_SUCH))
    settings = {
        "covariateSettings": terse(covariates or CovariateSettings.default()),
        "populationSettings": population.model_dump(mode="json"),
        "restrictPlpDataSettings": terse(restrictions),
        "sampleSize": sample.sample_size,
    }
    return Design(design.target_id, design.outcome_id, settings, seed, left)


def _leaves(value: Any, key: str) -> Iterator[str]:
    """Each setting inside `value`, as `key = value`."""
    if isinstance(value, dict):
        for name, inner in value.items():
            if name == "serialized_code":
                yield f"{printable(key)} (R code)"
            elif name not in ("attr_class", "attr_row.names"):
                yield from _leaves(inner, f"{key}.{name.removeprefix('attr_')}".lstrip("."))
    elif isinstance(value, list) and any(isinstance(inner, dict) for inner in value):
        for number, inner in enumerate(value):
            yield from _leaves(inner, f"{key}[{number}]" if value[1:] else key)
    else:
        yield f"{printable(key)} = {json.dumps(value)[:80]}".removeprefix(" = ")
