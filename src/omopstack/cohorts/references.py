"""Finds the places where a query reads a table."""

import re
from collections.abc import Callable

NAME = r'(?:#*\w+|"\w+")(?:\.(?:#*\w+|"\w+"))*'
_TOKEN = re.compile(rf"{NAME}|[(),]")
_END_OF_FROM = frozenset(
    ["select", "where", "group", "order", "having", "window", "qualify", "limit", "offset", "fetch", "union", "except", "intersect"]
)
_NO_ALIAS = _END_OF_FROM | frozenset(["on", "using", "join", "inner", "left", "right", "full", "cross", "natural", "tablesample", "for"])
_OWN_NAME = re.compile(
    r"(?i)(?:\bwith(?:\s+recursive)?\s|,)\s*(\w+)\s*(?:\([\w\s,]*\))?\s*as\s*(?:(?:not\s+)?materialized\s*)?\("
)


def alias_of(name: str) -> str:
    return name.rsplit(".", 1)[-1].lstrip("#")


def replace_tables(query: str, relation_for: Callable[[str], str | None]) -> str:
    """Replaces each table in a FROM clause for which there is a relation. Its name stays on as the alias."""
    own_names = {name.lower() for name in _OWN_NAME.findall(query)}
    in_from, previous = [False], [""]

    def replace(match: re.Match[str]) -> str:
        token, word = match[0], match[0].lower()
        expected = in_from[-1] and previous[-1] in ("from", "join", ",", "(")
        following = re.compile(r"\s*([\w\"]+|\()?").match(query, match.end())
        after = ((following and following[1]) or "").lower()
        if word == "(":
            in_from.append(expected)
        elif word == ")":
            in_from.pop()
        elif word == "from":
            in_from[-1] = previous[-1] != "distinct"
        elif word in _END_OF_FROM or word in ("with", "values"):
            in_from[-1] = False
        elif expected and word != "," and after != "(" and word not in own_names:
            if relation := relation_for(token):
                token = relation if after and after not in _NO_ALIAS else f"{relation} {alias_of(token)}"
        elif word.startswith(("#", "cdm_.", "work_.")):
            token = re.sub(r"^(cdm_\.|work_\.)?#*", "", token)  # a column, named with its table
        previous.append(word)
        return token

    return _TOKEN.sub(replace, query)
