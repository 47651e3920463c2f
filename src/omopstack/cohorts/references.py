"""Finds the places where a query reads a table."""

import re
from collections.abc import Callable

NAME = r'(?:#*\w+|"\w+")(?:\.(?:#*\w+|"\w+"))*'
_TOKEN = re.compile(rf"{NAME}|[(),]")
_END_OF_FROM = "select|where|group|order|having|window|qualify|limit|offset|fetch|union|except|intersect|with|values"
_NO_ALIAS = f"|{_END_OF_FROM}|on|using|join|inner|left|right|full|cross|natural|tablesample|for"
_NEXT_WORD = re.compile(r'\s*([\w"]+|\(|)')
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
        following = _NEXT_WORD.match(query, match.end())
        after = following[1].lower() if following else ""
        if word == "(":
            in_from.append(expected)
        elif word == ")":
            in_from.pop()
        elif word == "from":
            in_from[-1] = previous[-1] != "distinct"
        elif re.fullmatch(_END_OF_FROM, word):
            in_from[-1] = False
        elif expected and word != "," and after != "(" and word not in own_names:
            if relation := relation_for(token):
                token = f"{relation} {alias_of(token)}" if re.fullmatch(_NO_ALIAS, after) else relation
        elif word.startswith(("#", "cdm_.", "work_.")):
            token = re.sub(r"^(cdm_\.|work_\.)?#*", "", token)  # a column, named with its table
        previous.append(word)
        return token

    return _TOKEN.sub(replace, query)
