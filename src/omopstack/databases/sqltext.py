"""SQL as text: the shipped queries, quoting, and `@name` placeholders."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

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


def file_literal(path: Path) -> str:
    """A path for DuckDB's readers, which would take `*`, `?` and `[` in it for a pattern."""
    return literal(re.sub(r"[*?\[]", r"[\g<0>]", str(path)))


def fill(sql: str, value_of: Callable[[str], str | None]) -> str:
    """Replaces each `@name` that has a value, except in strings, quoted names and comments."""

    def replace(match: re.Match[str]) -> str:
        value = value_of(match[1]) if match[1] else None
        return match[0] if value is None else value

    return _PLACEHOLDER.sub(replace, sql)


def words_in(sql: str) -> set[str]:
    """Every word that might name a column, and `*` if the text might reach columns without naming them."""
    code = re.sub(rf"{STRING}|{COMMENT}", " ", sql, flags=re.DOTALL).lower()
    whole = re.match(r"[\s(]*(select|with)\b", code)
    unnamed = not whole or re.search(r"(select|distinct|[,.])\s*\*|\bnatural\b", code)
    return set(re.findall(r"\w+", code)) | ({"*"} if unnamed else set())
