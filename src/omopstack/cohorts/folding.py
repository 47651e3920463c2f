"""Folds a script into one query, so that it needs no right but SELECT and cannot write anything.

Each statement that would make or change a table becomes a common table expression: that table's next version.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from omopstack.cohorts.references import NAME, alias_of, replace_tables
from omopstack.cohorts.script import DefinitionError, Script, outside_brackets, partition, split
from omopstack.databases import cdm
from omopstack.databases.sqltext import words_in

MAX_STATEMENTS = 1_000
OWN_ID = "2147480001"
"""What a script's @target_cohort_id stands for."""

_COHORT = {column: cdm.KINDS[column] for column in cdm.TABLES["cohort"]}
_NO_EFFECT = r"(update\s+statistics|analyze|create\s+(\w+\s+){0,2}index|drop\s+index|cluster|begin|commit|use|set)\b"


class Site(Protocol):
    """What folding asks of a database."""

    schemas: set[str]

    def has_table(self, table: str) -> bool: ...

    def column_names(self, query: "Folded") -> list[str]: ...


@dataclass(frozen=True)
class Folded:
    steps: dict[str, str]
    """Common table expressions, in order. They read a source table as `cdm_<table>_`."""
    query: str

    def tables(self) -> list[str]:
        return sorted(set(re.findall(r"\bcdm_(\w+)_\b", " ".join([*self.steps.values(), self.query]))))

    def words_near(self, table: str) -> set[str]:
        """All that could be a column of `table`: the words of the steps that read it or, after a `*`, of any step."""
        texts = [*self.steps.values(), self.query]
        near = words_in(" ".join(text for text in texts if f"cdm_{table}_" in text))
        return words_in(" ".join(texts)) if "*" in near else near


@dataclass
class _Table:
    step: str | None = None
    """None while it has no rows."""
    columns: dict[str, str] = field(default_factory=dict)
    """Names and types, where the script declares them."""


def fold(script: Script, code: str, site: Site | None = None) -> Folded:
    """`code` is the script's, in the site's dialect. Without a site, the script is only checked."""
    statements = [text for text in re.split(r"(?im);|^[ \t]*go[ \t]*$", code) if text.strip()]
    if len(statements) > MAX_STATEMENTS:
        raise DefinitionError(
            f"has over {MAX_STATEMENTS:,} statements. Fill a cohort table with it, and give its cohortId"
        )
    folder = _Folder(script, site)
    for statement in statements:
        folder.take(statement.strip())
    return folder.result()


class _Folder:
    def __init__(self, script: Script, site: Site | None) -> None:
        self._script, self._site = script, site
        self._steps: dict[str, str] = {}
        self._tables: dict[str, _Table] = {}
        self._last_select: str | None = None

    def take(self, statement: str) -> None:
        statement = re.sub(r"(?is)^if\s+object_id\s*\([^)]*\)\s+is\s+(not\s+)?null\s+", "", statement)
        if re.match(_NO_EFFECT, statement, re.IGNORECASE) and not re.search(r"(?i)\bselect\b", statement):
            return
        handlers: dict[str, Callable[..., None]] = {
            rf"create\s+(?:(?:or\s+replace|local|global|temp|temporary|unlogged)\s+)*(?:table|view)\s+"
            rf"(?:if\s+not\s+exists\s+)?({NAME})\s*(.*)": self._create,
            rf"insert\s+into\s+({NAME})\s*(?:\(([\w\s,\"]*)\))?\s*(.+)": self._insert,
            rf"delete\s+(?:from\s+)?({NAME})(.*)": self._delete,
            rf"truncate\s+(?:table\s+)?({NAME})()": self._delete,
            rf"update\s+({NAME})(.*?)\bset\b(.+)": self._update,
            r"drop\s+(?:table|view)\s+(?:if\s+exists\s+)?(.+?)(?:\s+cascade)?": self._drop,
            r"((?:select\b|with\b|\().*)": self._select,
        }
        for pattern, handler in handlers.items():
            if match := re.fullmatch(pattern, statement, re.IGNORECASE | re.DOTALL):
                return handler(*match.groups())
        raise self._refusal(statement)

    def result(self) -> Folded:
        if (cohort := self._tables.get("cohort")) and cohort.step:
            own = f" WHERE cohort_definition_id = {OWN_ID}" if OWN_ID in self._script.code else ""
            return self._folded(f"SELECT * FROM {cohort.step}{own}")
        if self._last_select:
            return self._folded(self._last_select)
        raise DefinitionError(
            "selects no cohort. End it with a SELECT of subject_id, cohort_start_date and cohort_end_date, "
            "or insert the rows into @target_database_schema.@target_cohort_table"
        )

    def _create(self, name: str, rest: str) -> None:
        key = self._own(name, new=True)
        names, query = partition(rest, "as")
        if query:
            query = self._reading(query)
            self._tables[key] = _Table()
            self._advance(key, f"SELECT * FROM (\n{query}\n) created {names}" if names.startswith("(") else query)
        elif columns := re.fullmatch(r"(?s)\((.+)\)[\w\s]*", rest):
            declared = [
                re.match(r'(?is)("?\w+"?)\s+(\w+(?:\s+precision|\s+varying)?\s*(?:\([\d\s,]+\))?)(.*)', each)
                for each in split(columns[1], ",")
                if not re.match(r"(?i)(primary|unique|constraint)\b", each)
            ]
            if not all(each and not re.search(r"(?i)\b(default|identity|\w*serial)\b", each[0]) for each in declared):
                raise self._refusal(f"CREATE TABLE {name} {rest}")
            self._tables[key] = _Table(None, {each[1].lower(): each[2].strip() for each in declared if each})
        else:
            raise self._refusal(f"CREATE TABLE {name} {rest}")

    def _select(self, statement: str) -> None:
        verb = next(outside_brackets(r"\b(select|insert|update|delete|merge)\b", statement), None)
        if verb and verb[0].lower() == "insert":  # WITH ... INSERT INTO t SELECT ...
            parts = re.match(rf"(?is)\s+into\s+({NAME})\s*(?:\(([\w\s,\"]*)\))?\s*(.+)", statement[verb.end() :])
            if parts:
                return self._insert(parts[1], parts[2], statement[: verb.start()] + parts[3])
        if verb and verb[0].lower() != "select":
            raise self._refusal(statement[verb.start() :])
        before, after = partition(statement, "into")
        if target := re.match(rf"(?is)(?:temp(?:orary)?\s+)?(?:table\s+)?({NAME})(.*)", after):
            return self._create(target[1], f"AS {before}\n{target[2].strip()}")
        self._last_select = self._reading(statement)

    def _insert(self, name: str, listed: str | None, query: str) -> None:
        key = self._own(name)
        given = [column.lower() for column in split(listed, ",")] if listed else []
        if key not in self._tables and {"subject_id", "cohort_start_date"} <= set(given):
            key = "cohort"
        query = self._reading(query)
        self._adopt(key)
        table = self._tables.setdefault(
            key, _Table(None, dict(_COHORT) if key == "cohort" else dict.fromkeys(given, ""))
        )
        if columns := table.columns or dict.fromkeys(self._columns(table) if given else [], ""):
            given = given or list(columns)
            values = {column: column if column in given else "NULL" for column in columns}
            select = ", ".join(
                f"CAST({values[column]} AS {kind}) AS {column}" if kind else f"{values[column]} AS {column}"
                for column, kind in columns.items()
            )
            query = f"SELECT {select} FROM (\n{query}\n) inserted ({', '.join(given)})"
        self._advance(key, f"SELECT * FROM {table.step} UNION ALL\n({query})" if table.step else query)

    def _delete(self, name: str, rest: str) -> None:
        self._adopt(key := self._own(name))
        if not (table := self._tables.get(key)) or not table.step:
            return
        rest, condition = partition(rest, "where")
        alias, others = partition(rest, "using")
        if not re.fullmatch(r"(?i)(as\s+)?\w*", alias):
            raise self._refusal(f"DELETE {name} {rest}")
        matches = f"EXISTS (SELECT 1 FROM {others} WHERE {condition or 'TRUE'})" if others else condition or "TRUE"
        kept = f"SELECT * FROM {table.step} {alias or alias_of(name)} WHERE ({matches}) IS NOT TRUE"
        self._advance(key, self._reading(kept))

    def _update(self, name: str, alias: str, rest: str) -> None:
        key = self._own(name)
        rest, condition = partition(rest, "where")
        assignments, others = partition(rest, "from")
        changes = {
            alias_of(each.partition("=")[0].strip()).lower(): each.partition("=")[2] for each in split(assignments, ",")
        }
        if key not in self._tables or re.search(rf"(?i)(?<![\w#]){re.escape(name)}\b", partition(others, "on")[0]):
            raise self._refusal(f"UPDATE {name} SET {rest}")
        table, alias = self._tables[key], re.sub(r"(?i)^as\s+", "", alias.strip()) or alias_of(name)
        if not table.step or not (columns := list(table.columns) or self._columns(table)):
            return
        if unknown := changes.keys() - set(columns):
            raise DefinitionError(f"updates {min(unknown)}, which is no column of {alias_of(name)}. Correct the name")
        matches, values = condition or "TRUE", {column: f"{alias}.{column}" for column in columns}
        for column, value in changes.items():
            if others:
                rows = f"FROM {others} WHERE {matches}"
                change = f"EXISTS (SELECT 1 {rows}) THEN (SELECT {value} {rows} ORDER BY 1 LIMIT 1)"
            else:
                change = f"{matches} THEN {value}"
            values[column] = f"CASE WHEN {change} ELSE {values[column]} END"
        select = ", ".join(f"{value} AS {column}" for column, value in values.items())
        self._advance(key, self._reading(f"SELECT {select} FROM {table.step} {alias}"))

    def _drop(self, names: str) -> None:
        for name in split(names, ","):
            if not re.fullmatch(NAME, name):
                raise self._refusal(f"DROP TABLE {names}")
            self._tables.pop(self._own(name, new=True), None)

    def _adopt(self, key: str) -> None:
        """Changes to one of the site's own tables start from the rows that it holds."""
        if key != "cohort" and key not in self._tables and self._site and self._site.has_table(key):
            self._tables[key] = _Table()
            self._advance(key, f"SELECT * FROM cdm_{key}_")

    def _advance(self, key: str, query: str) -> None:
        step = f"step_{len(self._steps) + 1}_{re.sub(r'[^a-z0-9_]', '', key)[:40]}"
        self._steps[step] = query
        self._tables[key].step = step

    def _parts(self, name: str) -> tuple[str, str]:
        *schemas, table = (self._script.restore(part).strip('"').lower() for part in name.split("."))
        return schemas[-1] if schemas else "", table

    def _own(self, name: str, new: bool = False) -> str:
        """The key of a table that the script may change: any but the CDM's."""
        schema, table = self._parts(name)
        if table in cdm.TABLES and table != "cohort" and (schema or not (new or table in self._tables)):
            raise DefinitionError(
                f"would change the table {table}, and no source table is ever written to. "
                f"Copy the rows that you need into a temporary table, such as #{table}, and change that"
            )
        return table

    def _reading(self, query: str) -> str:
        return replace_tables(query, self._relation)

    def _relation(self, name: str) -> str | None:
        schema, key = self._parts(name)
        site = self._site
        if (table := self._tables.get(key)) and not (schema and key in cdm.TABLES and key != "cohort"):
            if key == "cohort" and table.step and table.columns == _COHORT and site and site.has_table(key):
                return (
                    f"(SELECT * FROM {table.step} UNION ALL SELECT {', '.join(_COHORT)} FROM cdm_cohort_ WHERE "
                    f"cohort_definition_id NOT IN (SELECT cohort_definition_id FROM {table.step}))"
                )
            empty = ", ".join(f"CAST(NULL AS {kind}) AS {column}" for column, kind in table.columns.items())
            return table.step or f"(SELECT {empty} WHERE FALSE)"
        if key.startswith("#"):
            raise DefinitionError(
                f"reads the temporary table {key}, which does not exist at that point. Create it first"
            )
        known = key in cdm.TABLES or bool(site and not key.startswith("step_") and site.has_table(key))
        if schema in ("cdm_", "work_") or (
            known and (not schema or (site and schema in site.schemas and key != "cohort"))
        ):
            return f"cdm_{key}_"
        return None

    def _columns(self, table: _Table) -> list[str]:
        if not self._site or not table.step:
            return []
        return [name.lower() for name in self._site.column_names(self._folded(f"SELECT * FROM {table.step}"))]

    def _folded(self, query: str) -> Folded:
        """With only the steps that the query needs."""
        needed = set(re.findall(r"\bstep_\w+", query))
        for step, text in reversed(self._steps.items()):
            if step in needed:
                needed.update(re.findall(r"\bstep_\w+", text))
        steps = {step: self._script.restore(text) for step, text in self._steps.items() if step in needed}
        return Folded(steps, self._script.restore(query))

    def _refusal(self, statement: str) -> DefinitionError:
        start = self._script.restore(" ".join(statement.split()[:8]))[:100]
        return DefinitionError(
            f"the statement that starts {start!r} is not one that can be run read-only. Correct it, write it with "
            "SELECT ... INTO #table, or fill a cohort table with the script yourself and give its cohortId"
        )
