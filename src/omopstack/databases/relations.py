"""A site's table, written as a relation with the CDM's standard column names and types."""

from omopstack.databases import cdm
from omopstack.databases.engine import Dialect, Table, same_but_for_case
from omopstack.databases.sqltext import quote

_INTEGERS = ("SMALLINT", "INTEGER", "BIGINT")
_TEXTS = ("VARCHAR", "TEXT", "CHARACTER VARYING")
# Loaders often store an empty string for NULL, and every vocabulary query tests these two for NULL.
_FLAGS = ("invalid_reason", "standard_concept")


def held_as(table: Table, column: str) -> list[str]:
    """The table's own names for a column: none, one, or several that differ only in letter case."""
    return next(filter(None, (same_but_for_case(name, table.columns) for name in cdm.spellings(column))), [])


def all_columns(name: str, table: Table | None) -> list[str]:
    """The standard columns, then the site's own."""
    own = [column.lower() for column in table.columns if column not in table.forbidden] if table else []
    return list(dict.fromkeys([*cdm.TABLES.get(name, ()), *own]))


def column_problems(name: str, table: Table, columns: list[str]) -> list[str]:
    problems, forbidden = [], []
    for column in columns:
        held = held_as(table, column)
        if len(held) > 1:
            problems.append(
                f"the columns {' and '.join(map(quote, held))} of {table.sql} differ only in letter case. "
                "Rename or drop the one that is not meant."
            )
        elif not held and column in cdm.REQUIRED_COLUMNS.get(name, ()):
            problems.append(f"the table {name} has no column {column}. Add it, or give it that name.")
        elif held and held[0] in table.forbidden:
            forbidden.append(column)
    if forbidden:
        what = "" if len(table.forbidden) == len(table.columns) else f"{', '.join(forbidden)} in "
        problems.append(
            f"this role may not read {what}{table.sql}. "
            f"Ask for GRANT SELECT ON {table.sql}, and GRANT USAGE on its schema."
        )
    return problems


def relation(table: Table | None, columns: list[str], dialect: Dialect) -> str:
    select = ", ".join(f"{_value(table, column, dialect)} AS {quote(column)}" for column in columns)
    return f"(SELECT {select} FROM {table.sql})" if table else f"(SELECT {select} WHERE FALSE)"


def _value(table: Table | None, column: str, dialect: Dialect) -> str:
    kind = cdm.KINDS.get(column)
    if not table or not (held := held_as(table, column)):
        return f"CAST(NULL AS {kind})"
    value, actual = quote(held[0]), table.columns[held[0]]
    if column in _FLAGS:
        return f"NULLIF(TRIM(CAST({value} AS VARCHAR)), '')"
    if kind in (None, actual) or (kind == "VARCHAR" and actual in _TEXTS):
        return value
    if dialect == "postgresql" and kind in _INTEGERS and actual in _INTEGERS:
        return value  # A cast would hide the column's index and statistics from PostgreSQL's planner.
    if actual in _TEXTS:
        value = f"NULLIF(TRIM({value}), '')"
    if kind == "DATE" and (actual in _TEXTS or actual in _INTEGERS):
        # Only year-first dates pass: the engines would each guess at any other order.
        text = f"CAST({value} AS VARCHAR)"
        value = (
            f"CASE WHEN {text} ~ '^[0-9]{{4}}[-/].*$' THEN {text} WHEN {text} ~ '^[0-9]{{8}}$' "
            f"THEN SUBSTR({text}, 1, 4) || '-' || SUBSTR({text}, 5, 2) || '-' || SUBSTR({text}, 7, 2) "
            f"ELSE {text} || ' in {column} is not written YYYY-MM-DD' END"
        )
    return f"CAST({value} AS {kind})"
