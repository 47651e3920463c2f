"""Reads the files that people write or send, with limits, and explains what is wrong with them."""

import difflib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from omopstack.errors import OmopstackError, Problems
from omopstack.spec.databases import Databases, DatabaseSpec
from omopstack.spec.study import Study

M = TypeVar("M", bound=BaseModel)
MAX_BYTES = 32_000_000
MAX_DEPTH = 100
MAX_PROBLEMS = 30


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    try:
        with Path(path).open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise OmopstackError(f"{path}: cannot be read ({error.strerror}). Check the path and its rights.") from None
    if len(data) > limit:
        raise OmopstackError(f"{path}: is over the limit of {limit / 1e6:g} MB. Check that it is the right file.")
    return data


def decode(data: bytes, path: Path) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise OmopstackError(f"{path}, line {line}: is not UTF-8 text. Save the file as UTF-8.") from None


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    return decode(read_bytes(path, limit), path)


def read_json(path: Path, limit: int = MAX_BYTES) -> Any:
    return parse_json(read_text(path, limit), path)


def parse_json(text: str, path: Path) -> Any:
    too_deep = OmopstackError(f"{path}: is nested over {MAX_DEPTH} levels deep. Check that it is the right file.")
    try:
        value = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        place = f"{path}, line {error.lineno}, column {error.colno}"
        raise OmopstackError(f"{place}: is not valid JSON ({error.msg}). {_json_remedy(error)}") from None
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise OmopstackError(f"{path}: {error}.") from None
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = (v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list))
        if not (level := [child for children in containers for child in children if isinstance(child, dict | list)]):
            return value
    raise too_deep


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f"the key {key[:80]!r} is given twice, with different values. Keep one")
        found[key] = value
    return found


def _json_remedy(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip()
    if not rest or error.msg.startswith("Unterminated"):
        return "The file is empty or cut off: get a whole copy."
    if "escape" in error.msg:
        return "Write paths with '/' or '\\\\' between folders."
    if rest[0] in "'\u2018\u2019\u201c\u201d\u201e":
        return 'Use straight double quotes (").'
    if rest.startswith("```"):
        return "Remove the lines of backticks around it."
    if error.doc[error.pos].isspace() and not error.doc[error.pos].isascii():
        return "That is a no-break or other special space, as copied from a web page. Use plain spaces."
    if rest.startswith(("//", "/*", "#")):
        return "JSON has no comments: remove it."
    if "trailing comma" in error.msg or (before.endswith(",") and rest[0] in "]}"):
        return "Remove the comma before the closing bracket."
    if re.match(r"(?i)true|false|null|none", rest):
        return "Write true, false and null in lower case."
    return "Look for a missing comma, quote or bracket just before there."


def parse(model: type[M], data: Any, path: Path) -> M:
    """`data` as a `model`, or an error with every fault's JSON path. Paths inside are relative to `path`."""
    if isinstance(data, dict) and "version" in model.model_fields:
        newest = model.model_fields["version"].default
        if isinstance(version := data.get("version"), int) and version > newest:
            raise OmopstackError(
                f"{path}: $.version: is {version}, and this omopstack reads up to version {newest}. Upgrade omopstack."
            )
    try:
        return model.model_validate(data, context={"folder": Path(path).parent}, by_alias=True, by_name=False)
    except ValidationError as error:
        faults = error.errors(include_url=False)
    problems = [f"{path}: {_json_path(fault['loc'])}: {_explain(model, fault)}" for fault in faults[:MAX_PROBLEMS]]
    if len(faults) > MAX_PROBLEMS:
        problems.append(f"{path}: {len(faults) - MAX_PROBLEMS} more faults follow these.")
    raise OmopstackError(*problems)


def _json_path(place: Sequence[int | str]) -> str:
    return "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{repr(step[:80])[1:-1]}" for step in place)


def _explain(model: type[BaseModel], fault: ErrorDetails) -> str:
    kind = fault["type"]
    if kind == "extra_forbidden":
        keys = _keys_at(model, fault["loc"][:-1])
        return f"unknown key. The nearest valid key is {_nearest(str(fault['loc'][-1]), keys)!r}."
    if kind == "missing":
        return "is required. Add it."
    if kind == "model_type":
        return "should be an object in { }."
    if kind == "int_type":
        return "should be a whole number, with no quotes, separator or decimal point."
    if kind == "too_long":
        sizes = fault["ctx"]
        return (
            f"has {sizes['actual_length'] or 'too many'} items, over the limit of {sizes['max_length']}. Remove some."
        )
    message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".") + "."
    choices = re.findall(r"'([^']*)'", fault["msg"])
    if kind == "literal_error" and isinstance(fault["input"], str) and len(choices) > 1:
        return f"{message} The nearest is {_nearest(fault['input'], choices)!r}."
    return message


def _nearest(word: str, choices: Sequence[str]) -> str:
    word = word[:80].lower()
    return max(choices, key=lambda choice: difflib.SequenceMatcher(None, word, choice.lower()).ratio())


def _keys_at(model: type[BaseModel], place: Sequence[int | str]) -> list[str]:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    for index, step in enumerate(place):
        if isinstance(step, str) and step in fields and (inner := _model_in(fields[step].annotation)):
            return _keys_at(inner, place[index + 1 :])
    return list(fields)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _read_input(path: Path, own_key: str, other_key: str) -> Any:
    data = read_json(path)
    if isinstance(data, dict) and other_key in data and own_key not in data:
        raise OmopstackError(
            f"{path}: is the other input file. Give the study first, and the databases after --databases."
        )
    return data


def load_study(path: str | Path) -> Study:
    return parse(Study, _read_input(Path(path), "target", "databases"), Path(path))


def load_databases(path: str | Path) -> list[DatabaseSpec]:
    return parse(Databases, _read_input(Path(path), "databases", "target"), Path(path)).databases


def load_specification(study: str | Path, databases: str | Path) -> tuple[Study, list[DatabaseSpec]]:
    """Both files, or the faults of both at once."""
    problems = Problems()
    with problems:
        science = load_study(study)
    with problems:
        sources = load_databases(databases)
    problems.raise_any()
    return science, sources
