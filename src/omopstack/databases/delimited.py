"""Finds the header and the separator of a text table, so that DuckDB's reader has nothing to guess."""

import csv
import gzip
import json
import os
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from omopstack.databases import cdm
from omopstack.databases.sqltext import file_literal, literal
from omopstack.errors import OmopstackError

MAX_TITLE_LINES = 50
MAX_LINE_BYTES = 2_000_000
TOO_LONG = f"is over the limit of {MAX_LINE_BYTES / 1e6:g} MB a line. Look for an unclosed quote."
_SEPARATORS = ",\t;|"


class LongLineError(Exception):
    def __init__(self, line: int) -> None:
        super().__init__(line)
        self.line = line


@dataclass(frozen=True)
class Layout:
    path: Path
    encoding: str
    header_line: int
    separator: str
    quoted: bool
    names: list[str]

    def scan(self) -> str:
        """A call of DuckDB's reader that gives every column as text."""
        columns = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in self.names)
        mark = literal('"' if self.quoted else "")
        return (
            f"read_csv({file_literal(self.path)}, auto_detect = false, header = true, skip = {self.header_line - 1}, "
            f"delim = {literal(self.separator)}, quote = {mark}, escape = {mark}, columns = {{{columns}}}, "
            f"encoding = '{self.encoding.removesuffix('-sig')}', max_line_size = {MAX_LINE_BYTES}, "
            f"compression = '{'gzip' if _gzipped(self.path) else 'none'}', hive_partitioning = false)"
        )

    def with_plain_lines(self, copy: Path) -> "Layout":
        """A copy with one kind of line end and no lines of spaces, at which DuckDB's reader stops."""
        with (
            _open(self.path, "rt", encoding=self.encoding, errors="surrogateescape") as file,
            _open(copy, "wt", encoding="utf-8", errors="surrogateescape", newline="\n") as plain,
        ):
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), ""), 1):
                if len(line) > MAX_LINE_BYTES:
                    raise LongLineError(number)
                plain.write("\n" if line.isspace() else line)
        return replace(self, path=copy, encoding="utf-8")

    def line_of(self, column: str, value: str) -> int | None:
        """The first line on which a column has this value."""
        index = self.names.index(column)
        with _open(self.path, "rt", encoding=self.encoding, errors="replace") as file:
            for number, line in enumerate(file, 1):
                if number > self.header_line and value in line:
                    fields = _fields(line, self.separator)
                    if index < len(fields) and fields[index].strip() == value:
                        return number
        return None


def read_layout(path: Path, table: str, label: str) -> Layout | None:
    """None for a file with nothing in it."""
    with _open(path, "rb") as file:
        head = file.read(100_000)
    encoding = json.detect_encoding(head)
    lines = re.split(r"\r\n|\r|\n", head.decode(encoding, errors="replace"))[: MAX_TITLE_LINES + 1]
    if len(head) < 100_000 and not head.decode(encoding, errors="replace").strip():
        return None
    candidates = [
        (number, separator, [_name(field) for field in _fields(line, separator)])
        for number, line in enumerate(lines, 1)
        for separator in _SEPARATORS
        if line.strip()
    ]
    number, separator, names = max(
        candidates, key=lambda each: (len(cdm.KINDS.keys() & each[2]), -each[0], len(each[2])), default=(0, "", [])
    )
    if not names or (table in cdm.TABLES and not set(names) & set(cdm.TABLES[table])):
        raise OmopstackError(
            f"{label}: has no header in its first {MAX_TITLE_LINES} lines. Save it as UTF-8 text whose first line "
            f"names the columns, such as {', '.join(cdm.TABLES.get(table, ['person_id'])[:3])}, "
            "separated by commas, tabs, semicolons or bars."
        )
    names = [name or f"column_{index}" for index, name in enumerate(names, 1)]
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise OmopstackError(f"{label}, line {number}: names the column {twice[0]} twice. Remove or rename one.")
    if _gzipped(path):
        _verify_gzip(path, label)
    elif _ends_in_a_long_line(path):
        raise OmopstackError(
            f"{label}: its last line is over the limit of {MAX_LINE_BYTES / 1e6:g} MB. Check that it is a whole copy."
        )
    # Athena's vocabulary quotes nothing, and its names hold stray quotes.
    athena = separator == "\t" and table in cdm.VOCABULARY_TABLES and '"' not in lines[number - 1]
    return Layout(path, encoding, number, separator, not athena, names)


def _verify_gzip(path: Path, label: str) -> None:
    """Reads it through, since DuckDB's reader ignores the checksum and passes over an endless last line."""
    line, unfinished = 1, 0
    with gzip.open(path) as file:
        while chunk := file.read(MAX_LINE_BYTES):
            end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
            unfinished = unfinished + len(chunk) if end < 0 else len(chunk) - end - 1
            line += chunk.count(b"\n") or chunk.count(b"\r")
            if unfinished > MAX_LINE_BYTES:
                raise OmopstackError(f"{label}, line {line}: {TOO_LONG}")


def _ends_in_a_long_line(path: Path) -> bool:
    """As an unfinished download does, with zeros. DuckDB's reader would pass over that line."""
    if path.stat().st_size <= MAX_LINE_BYTES:
        return False
    with path.open("rb") as file:
        file.seek(-MAX_LINE_BYTES, os.SEEK_END)
        return not re.search(rb"[\r\n]", file.read())


def _name(field: str) -> str:
    return re.sub(r"[\s-]+", "_", field.strip().strip('"').lower())


def _fields(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:100_000].rstrip("\n")], delimiter=separator), [])


def _gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _open(path: Path, mode: str, **options: Any) -> IO[Any]:
    opener: Any = gzip.open if _gzipped(path) else open
    return opener(path, mode, **options)
