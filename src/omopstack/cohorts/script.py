"""SQL text with its comments removed and its strings set aside, so that patterns only ever meet code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from omopstack.databases import cdm
from omopstack.databases.sqltext import COMMENT, QUOTED_NAME, STRING

MAX_DEPTH = 100
_LONG_LIST = r"(?<=\()\d++(?:, ?\d++){20,}+(?=\))"
_PIECES = re.compile(rf"({COMMENT})|({STRING}|{QUOTED_NAME}|{_LONG_LIST})|(['\"])", re.DOTALL)
_HELD = re.compile(r"""['"]?\bheld_(\d+)_\b['"]?""")


class DefinitionError(Exception):
    """A fault in a cohort's definition. Whoever knows its file adds that."""


@dataclass(frozen=True)
class Script:
    """In `code`, each string, quoted name and long list of ids is `held_<n>_`, an index into `held`."""

    code: str
    held: tuple[str, ...]

    @classmethod
    def of(cls, sql: str) -> "Script":
        held: dict[str, int] = {}

        def hold(match: re.Match[str]) -> str:
            comment, text, stray = match.groups()
            if stray or (comment and comment.startswith("/*") and not comment.endswith("*/")):
                line = sql.count("\n", 0, match.start()) + 1
                raise DefinitionError(f"the {stray or '/*'} on line {line} is never closed. Close it")
            if comment:
                return "\n" * comment.count("\n") or " "
            if text[0] == '"' and text[1:-1].lower() in cdm.KINDS:
                return text[1:-1]
            mark = "" if text[0].isdigit() else text[0]
            return f"{mark}held_{held.setdefault(text, len(held))}_{mark}"

        code = _PIECES.sub(hold, sql)
        _check_brackets(code)
        return cls(code, tuple(held))

    def restore(self, code: str) -> str:
        return _HELD.sub(lambda match: self.held[int(match[1])], code)

    def meaning(self) -> str:
        """The text without its layout or the case of its code."""
        return self.restore(" ".join(re.findall(r"""['"]?\w+['"]?|\S""", self.code.lower().strip("; \t\n"))))


def _check_brackets(code: str) -> None:
    opened: list[int] = []
    for match in re.finditer(r"[();]|\Z", code):
        if match[0] == "(":
            opened.append(match.start())
            if len(opened) > MAX_DEPTH:
                raise DefinitionError(f"brackets are nested over {MAX_DEPTH} deep. Split the query into steps")
        elif match[0] == ")" and opened:
            opened.pop()
        elif match[0] == ")" or opened:
            line = code.count("\n", 0, opened[-1] if opened else match.start()) + 1
            raise DefinitionError(f"a bracket on line {line} has no partner. Add or remove one")


def outside_brackets(pattern: str, code: str) -> Iterator[re.Match[str]]:
    depth = 0
    for match in re.finditer(rf"[()]|{pattern}", code, re.IGNORECASE):
        if match[0] in "()":
            depth += 1 if match[0] == "(" else -1
        elif depth == 0:
            yield match


def split(code: str, separator: str) -> list[str]:
    """The parts between separators that are outside any bracket."""
    cuts = [0, *(edge for match in outside_brackets(separator, code) for edge in match.span()), len(code)]
    return [code[start:end].strip() for start, end in zip(cuts[::2], cuts[1::2], strict=True)]


def partition(code: str, keyword: str) -> tuple[str, str]:
    """What comes before and after a keyword's first use outside any bracket."""
    match = next(outside_brackets(rf"\b{keyword}\b", code), None)
    return (code[: match.start()].strip(), code[match.end() :].strip()) if match else (code.strip(), "")
