"""Turns a file's text into numbers and dates. A spelling is read one way throughout a file, or it is refused."""

import re
from dataclasses import dataclass
from pathlib import Path

import duckdb

from omopstack.databases import cdm
from omopstack.databases.delimited import TOO_LONG, Layout, LongLineError
from omopstack.databases.embedded import reason
from omopstack.databases.sqltext import literal, quote
from omopstack.errors import OmopstackError

_NULLS = r"('', 'NULL', 'null', 'NA', '\N')"
_NO_NUMBER = "('nan', 'nat', 'none', 'n/a', '#n/a', '<na>', 'null', 'na')"
_TIME = r"(?:[ T,]+(\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?) ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)?)?"
_DAY_AND_MONTH = r"(\d\d?)[./-] ?(\d\d?)[./-] ?(\d{4})"
_NAMED_MONTH = "['%d %b %Y', '%d %B %Y', '%b %d %Y', '%B %d %Y']"
_SIGN = r"[+\x{2212}-]?"  # Swedish and Finnish locales, among others, write a true minus sign.
# DuckDB gives the second for a line that outruns its buffer.
_UNREADABLE = (duckdb.InvalidInputException, duckdb.NotImplementedException)
_REMEDIES = {
    "BIGINT": "is not a 64-bit whole number. Write it in plain digits; a spreadsheet may have shortened it",
    "INTEGER": "is not a whole number. Write it in plain digits",
    "DOUBLE PRECISION": "is not a number, or its comma or point is ambiguous. Write numbers like 1234.5",
    "DATE": "is not a date, or its day, month or century is ambiguous. Write dates as YYYY-MM-DD",
    "TIMESTAMP": "is not a time, or its day, month or century is ambiguous. Write it as YYYY-MM-DD HH:MM:SS",
}


@dataclass(frozen=True)
class Source:
    label: str
    scan: str
    columns: dict[str, str]
    layout: Layout | None = None

    @classmethod
    def of_text(cls, label: str, layout: Layout) -> "Source":
        return cls(label, layout.scan(), dict.fromkeys(layout.names, "VARCHAR"), layout)

    def parsed(self) -> dict[str, cdm.Kind]:
        """The text columns that hold numbers or dates."""
        kinds = {name: cdm.KINDS.get(name.lower(), "VARCHAR") for name in self.columns}
        return {name: kind for name, kind in kinds.items() if kind != "VARCHAR" and self.columns[name] == "VARCHAR"}


@dataclass(frozen=True)
class _Style:
    day_first: bool | None = None
    decimal_mark: str | None = None
    point_may_group: bool = False
    """Whether 1.234 could be 1234."""


def convert(cursor: duckdb.DuckDBPyConnection, source: Source, target: Path) -> None:
    """Writes `source` as Parquet."""
    plain = target.with_suffix(".txt")
    try:
        try:
            _convert(cursor, source, target)
        except _UNREADABLE:
            if not source.layout:
                raise
            _convert(cursor, Source.of_text(source.label, source.layout.with_plain_lines(plain)), target)
    except LongLineError as error:
        raise OmopstackError(f"{source.label}, line {error.line}: {TOO_LONG}") from None
    except (*_UNREADABLE, duckdb.ConversionException, UnicodeError) as error:
        raise OmopstackError(_bad_file(source, error)) from None
    finally:
        plain.unlink(missing_ok=True)


def _convert(cursor: duckdb.DuckDBPyConnection, source: Source, target: Path) -> None:
    """Standard spellings take one pass. Others are first surveyed."""
    if _may_have_decimal_commas(source) or not _write(cursor, source, _Style(), target):
        style = _survey(cursor, source)
        if not _write(cursor, source, style, target):
            raise OmopstackError(*_bad_values(cursor, source, style))


def _may_have_decimal_commas(source: Source) -> bool:
    """Spreadsheets separate with semicolons where the comma is the decimal mark, and the point groups thousands."""
    return bool(source.layout and source.layout.separator == ";" and "DOUBLE PRECISION" in source.parsed().values())


def _cleaned(source: Source) -> str:
    """The rows that are not empty, trimmed, with NULL for its usual spellings."""
    values = {name: quote(name) for name in source.columns}
    for name in source.columns if source.layout else source.parsed():
        text = f"trim({quote(name)})"
        if source.layout and not source.layout.quoted and name not in source.parsed():
            text = _unquoted(text)
        values[name] = f"CASE WHEN {text} NOT IN {_NULLS} THEN {text} END"
    select = ", ".join(f"{value} AS {quote(name)}" for name, value in values.items())
    filled = " OR ".join(f"{quote(name)} IS NOT NULL" for name in values)
    return f"(FROM (SELECT {select} FROM {source.scan}) WHERE {filled})"


def _unquoted(text: str) -> str:
    """Athena's quotes are part of a value. A spreadsheet that saves its file quotes values with a comma or quote."""
    whole = f"""starts_with({text}, '"') AND regexp_full_match({text}, '"([^"]|"")*(,|"")([^"]|"")*"')"""
    return f"""CASE WHEN {whole} THEN replace({text}[2:-2], '""', '"') ELSE {text} END"""


def _write(cursor: duckdb.DuckDBPyConnection, source: Source, style: _Style, target: Path) -> bool:
    values = {name: quote(name) for name in source.columns}
    for name, kind in source.parsed().items():
        refusal = f"CASE WHEN {_filled(name)} THEN error('unreadable value') END"
        values[name] = f"coalesce({_parse(quote(name), kind, style)}, {refusal})"
    select = ", ".join(f"{value} AS {quote(name)}" for name, value in values.items())
    try:
        cursor.execute(f"COPY (SELECT {select} FROM {_cleaned(source)}) TO {literal(target)} (FORMAT parquet)")
    except duckdb.InvalidInputException as error:
        if "unreadable value" not in reason(error):
            raise
        return False
    return True


def _filled(name: str) -> str:
    return f"lower({quote(name)}) NOT IN {_NO_NUMBER}"


def _parse(text: str, kind: cdm.Kind, style: _Style) -> str:
    """NULL where the text cannot be read. DuckDB's casts alone would round 1.5 and read 01-02-03 as the year 1."""
    if kind in ("BIGINT", "INTEGER"):
        plain = f"TRY_CAST({text} AS {kind})"
        digits = rf"regexp_extract({text}, '^([+-]?\d+)(?:[.,](?:00?|00000*))?$', 1)"
        # R writes 100000 as 1e+05, which is exact. A spreadsheet's 1.23457E+11 is not.
        return (
            f"CASE WHEN CAST({plain} AS VARCHAR) = {text} THEN {plain} "
            rf"WHEN regexp_full_match({text}, '\d(\.\d\d?\d?)?e\+(0\d|1[0-4])') THEN {plain} "
            f"ELSE TRY_CAST({digits} AS {kind}) END"
        )
    if kind == "DOUBLE PRECISION":
        mark = style.decimal_mark or "."
        group = "[" + {".": ",", ",": ".", None: ""}[style.decimal_mark] + r" ''\x{a0}\x{202f}]"
        number = rf"{_SIGN}(\d*|[1-9]\d?\d?({group}\d\d\d)+)([{mark}]\d*)?([eE][+-]?\d+)?"
        digits = f"replace(replace(regexp_replace({text}, '{group}', '', 'g'), ',', '.'), chr(8722), '-')"
        sure = f"regexp_full_match({text}, '{number}')"
        if style.point_may_group:
            sure += rf" AND NOT regexp_full_match({text}, '{_SIGN}[1-9]\d?\d?\.\d\d\d')"
        return f"CASE WHEN {sure} THEN TRY_CAST({digits} AS DOUBLE) END"
    day = _day(f"regexp_replace({text}, '{_TIME}$', '')", style)
    if kind == "TIMESTAMP":
        clock = f"nullif(regexp_extract({text}, '{_TIME}$', 1), '')"
        formats = "['%H:%M:%S', '%H:%M', '%H:%M:%S.%n', '%I:%M:%S %p', '%I:%M %p', '%I:%M%p']"
        day = f"{day} + CAST(CAST(try_strptime(coalesce({clock}, '00:00'), {formats}) AS TIMESTAMP) AS TIME)"
    iso = "____-__-__" if kind == "DATE" else "____-__-__ __:__:__"
    return f"CASE WHEN {text} LIKE '{iso}' THEN TRY_CAST({text} AS {kind}) ELSE {day} END"


def _day(text: str, style: _Style) -> str:
    day_first, month_first = (
        f"TRY_CAST(regexp_replace({text}, '{_DAY_AND_MONTH}', '{order}') AS DATE)"
        for order in (r"\3-\2-\1", r"\3-\1-\2")
    )
    either = f"CASE WHEN {day_first} = {month_first} THEN {day_first} END"
    words = rf"regexp_replace(regexp_replace({text}, '([A-Za-z]+)', ' \1 '), '[ ,./-]+', ' ', 'g')"
    return (
        rf"CASE WHEN regexp_full_match({text}, '\d{{8}}') THEN CAST(try_strptime({text}, '%Y%m%d') AS DATE) "
        rf"WHEN regexp_full_match({text}, '\d{{4}}[./-]\d\d?[./-]\d\d?') "
        f"THEN TRY_CAST(replace({text}, '.', '-') AS DATE) "
        f"WHEN regexp_full_match({text}, '{_DAY_AND_MONTH}') "
        f"THEN {({True: day_first, False: month_first, None: either})[style.day_first]} "
        rf"WHEN regexp_matches({text}, '\d{{4}}$') THEN CAST(try_strptime(trim({words}), {_NAMED_MONTH}) AS DATE) END"
    )


def _survey(cursor: duckdb.DuckDBPyConnection, source: Source) -> _Style:
    """A style is settled only by values that could not be written in the other."""
    dates = [name for name, kind in source.parsed().items() if kind in ("DATE", "TIMESTAMP")]
    numbers = [name for name, kind in source.parsed().items() if kind == "DOUBLE PRECISION"]
    over_12 = "(1[3-9]|2[0-9]|3[01])"
    signs = [(dates, rf"^{over_12}[./-] ?\d\d?[./-] ?\d{{4}}"), (dates, rf"^\d\d?[./-] ?{over_12}[./-] ?\d{{4}}")]
    signs += [
        (
            numbers,
            rf"[{mark}](\d\d?|\d{{4,}})([eE].*)?$|(^{_SIGN}0?|\d{{4}}|[{other}]\d+)[{mark}]\d+$|[{other}]\d+[{other}]",
        )
        for mark, other in (",.", ".,")
    ]
    tests = (" OR ".join(f"regexp_matches({quote(name)}, '{sign}')" for name in names) for names, sign in signs)
    select = ", ".join(f"coalesce(bool_or({test or 'false'}), false)" for test in tests)
    [(day_first, month_first, comma, point)] = cursor.execute(f"SELECT {select} FROM {_cleaned(source)}").fetchall()
    return _Style(
        day_first=day_first if day_first != month_first else None,
        decimal_mark=None if comma == point else "," if comma else ".",
        point_may_group=not point and not comma and _may_have_decimal_commas(source),
    )


def _bad_values(cursor: duckdb.DuckDBPyConnection, source: Source, style: _Style) -> list[str]:
    kinds = source.parsed()
    select = ", ".join(
        f"min({quote(name)}) FILTER ({_filled(name)} AND ({_parse(quote(name), kind, style)}) IS NULL)"
        for name, kind in kinds.items()
    )
    [values] = cursor.execute(f"SELECT {select} FROM {_cleaned(source)}").fetchall()
    problems = []
    for (name, kind), value in zip(kinds.items(), values, strict=True):
        if value is not None:
            line = source.layout and source.layout.line_of(name, value)
            place = f"{source.label}, line {line}" if line else source.label
            problems.append(f"{place}, column {name}: {value[:60]!r} {_REMEDIES[kind]}.")
    return problems


def _bad_file(source: Source, error: Exception) -> str:
    text = str(error)
    line = re.search(r"Error on Line: (\d+)", text)
    place = f"{source.label}, line {line[1]}" if line else source.label
    if re.search(r"(?i)invalid unicode|not utf-\d+ encoded|support the encoding|codec can", text):
        return f"{place}: is not UTF-8 text. Save the file as UTF-8."
    if fields := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", text):
        return (
            f"{place}: has {'fewer' if int(fields[2]) < int(fields[1]) else 'more'} fields than the {fields[1]} in the "
            "header. Quote values that hold the separator, remove lines that are not data, "
            "and check that the file is whole."
        )
    if "unterminated quote" in text:
        return f"{place}: has a quote that is not closed. Close it, and double any quote inside a quoted value."
    if "Maximum line size" in text or "Parallel CSV Reader" in text:
        return f"{place}: {TOO_LONG}"
    return f"{place}: cannot be read ({reason(error)}). Export it again, and check its quotes."
