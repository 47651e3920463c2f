"""SQL as text: the shipped queries, quoting, and `@name` placeholders."""

import re
from collections.abc import Callable
from functools import cache

from omopstack.resources import SQL

STRING = r"'(?:[^']++|'')*+'"
QUOTED_NAME = r'"(?:[^"]++|"")*+"'
COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
_PLACEHOLDER = re.compile(rf"{STRING}|{QUOTED_NAME}|{COMMENT}|@(\w+)", re.DOTALL)


@cache
def load_sql(name: str) -> str:
    """The text of `sql/<name>.sql`."""
    return (SQL / f"{name}.sql").read_text(encoding="utf-8")


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def fill(sql: str, value_of: Callable[[str], str | None]) -> str:
    """Replaces each `@name` that has a value, except in strings, quoted names and comments."""

    def replace(match: re.Match[str]) -> str:
        value = value_of(match[1]) if match[1] else None
        return match[0] if value is None else value

    return _PLACEHOLDER.sub(replace, sql)


def names_in(sql: str) -> set[str] | None:
    """Every word that might name a column, or None where a `*` or a fragment might reach any column."""
    code = re.sub(rf"{STRING}|{COMMENT}", " ", sql, flags=re.DOTALL).lower()
    if not re.match(r"[\s(]*(select|with)\b", code) or re.search(r"(select|distinct|[,.])\s*\*|\bnatural\b", code):
        return None
    return set(re.findall(r"\w+", code))
