"""Finds the model designs and cohorts in a file from PLP or Strategus, and notes what else it holds."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field

from omopstack.errors import OmopstackError
from omopstack.ohdsi.r_json import RObject, Vector, Whole, as_list, parse_at, printable, read_r_json
from omopstack.ohdsi.settings import Block
from omopstack.spec.reading import parse_json

MAX_DESIGNS = 2000
_PREDICTION = "PatientLevelPredictionModule"


class _Definition(RObject):
    cohort_id: Whole = Field(validation_alias=AliasChoices("cohortId", "id"))
    title: Any = Field(None, validation_alias=AliasChoices("cohortName", "name"))
    expression: str | Block | None = Field(
        None, validation_alias=AliasChoices("cohortDefinition", "json", "expression")
    )


class _Subset(RObject):
    cohort_id: Whole
    subset_id: Whole
    target_cohort_id: Whole


class _SubsetRule(RObject):
    definition_id: Whole
    name: Any = None


class _Resource(RObject):
    cohort_definitions: Vector[_Definition] = Field(default_factory=list)
    subset_defs: Vector[str | Block] = Field(default_factory=list)
    cohort_subsets: Vector[_Subset] = Field(default_factory=list)


class _Module(RObject):
    module: str
    settings: Any = None


class _Strategus(RObject):
    shared_resources: Vector[Block] = Field(default_factory=list)
    module_specifications: Vector[_Module]


@dataclass(frozen=True)
class Cohort:
    title: str | None = None
    definition: str | None = None
    """ATLAS JSON."""
    subset_of: int | None = None


class Specification:
    """`designs` are by their JSON path, and `cohorts` by id."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.designs: dict[str, Any] = {}
        self.cohorts: dict[int, Cohort] = {}
        self.left_behind: list[str] = []
        data = read_r_json(path)
        if isinstance(data, dict) and "moduleSpecifications" in data:
            self._strategus(parse_at(_Strategus, data, path, "$"))
        else:
            self._designs(data, "$")
        if not self.designs:
            raise OmopstackError(
                f"{path}: holds no PLP model design. Give a modelDesign.json, a list of designs, "
                f"or a Strategus analysis specification with a {_PREDICTION}."
            )
        if len(self.designs) > MAX_DESIGNS:
            raise OmopstackError(f"{path}: is over the limit of {MAX_DESIGNS:,} model designs. Split it.")

    def _designs(self, data: Any, place: str) -> None:
        if isinstance(data, list):
            self.designs |= {f"{place}[{number}]": design for number, design in enumerate(data)}
        elif isinstance(data, dict) and data.keys() & {"targetId", "outcomeId"}:
            self.designs[place] = data
        elif isinstance(data, dict) and (key := next((k for k in ("modelDesignList", "analyses") if k in data), None)):
            self._designs(data[key], f"{place}.{key}")
            self._cohorts({name: value for name, value in data.items() if name != key}, place)

    def _strategus(self, strategus: _Strategus) -> None:
        self._leave(strategus, "$")
        for number, resource in enumerate(strategus.shared_resources):
            self._cohorts(resource, f"$.sharedResources[{number}]")
        for number, module in enumerate(strategus.module_specifications):
            place = f"$.moduleSpecifications[{number}]"
            if module.module == _PREDICTION:
                self._designs(module.settings, f"{place}.settings")
                self._leave(module, place)
            else:
                self.left_behind.append(f"{printable(module.module)} ({place}): only {_PREDICTION} is imported.")

    def _cohorts(self, block: Block, place: str) -> None:
        resource = parse_at(_Resource, block | {"cohortDefinitions": _rows(block)}, self.path, place)
        self._leave(resource, place)
        for entry in resource.cohort_definitions:
            expression = self._embedded(entry.expression or {}, f"cohort {entry.cohort_id}")
            is_atlas = isinstance(expression, dict) and "PrimaryCriteria" in expression
            text = json.dumps(expression, indent=2) + "\n" if is_atlas else None
            cohort = Cohort(printable(entry.title or "") or None, text)
            if self.cohorts.setdefault(entry.cohort_id, cohort).definition != text:
                raise OmopstackError(f"{self.path}: {place}: defines cohort {entry.cohort_id} twice. Keep one.")
            self._leave(entry, f"{place}.cohortDefinitions[]")
        rules = (
            parse_at(_SubsetRule, self._embedded(rule, f"subset {number}"), self.path, f"{place}.subsetDefs[{number}]")
            for number, rule in enumerate(resource.subset_defs)
        )
        names = {rule.definition_id: rule.name for rule in rules}
        for subset in resource.cohort_subsets:
            parent = self.cohorts.get(subset.target_cohort_id, Cohort()).title or f"Cohort {subset.target_cohort_id}"
            title = printable(f"{parent}: {names.get(subset.subset_id) or f'subset {subset.subset_id}'}")
            self.cohorts[subset.cohort_id] = Cohort(title, subset_of=subset.target_cohort_id)

    def _embedded(self, value: str | Block, what: str) -> Any:
        return parse_json(value, Path(f"{self.path} (definition of {what})")) if isinstance(value, str) else value

    def _leave(self, holder: RObject, place: str) -> None:
        self.left_behind += (f"{place}.{printable(key)}: a study has no such setting." for key in unknown(holder))


def unknown(holder: RObject) -> Iterator[str]:
    return (key for key in holder.model_extra or {} if not key.startswith("attr_"))


def _rows(block: Block) -> Any:
    """The cohort definitions, which PLP's `savePlpAnalysesJson` may write as a data frame: a list per column."""
    table = block.get("cohortDefinitions")
    if not isinstance(table, dict):
        return table
    columns = {key: as_list(column) for key, column in table.items() if not key.startswith("attr_")}
    count = max(map(len, columns.values()), default=0)
    return [{key: column[row] for key, column in columns.items() if len(column) == count} for row in range(count)]
