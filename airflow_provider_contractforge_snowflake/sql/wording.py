"""The user's SQL as a list of words, without the spelling that changes nothing.

Stored fingerprints rest on this. So sqlglot only says where the quotes and comments are, and the rest is done here.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import lru_cache

from .fragments import PLACEHOLDER, spans_of
from .quoting import new_name, quote

_WORD = re.compile(rf"{PLACEHOLDER.pattern}|::|[\w$]+|\S")
_AFTER_SELECT_LIST = {"FROM", "WHERE", "GROUP", "HAVING", "QUALIFY", "ORDER", "LIMIT", "UNION", "EXCEPT", "MINUS"}
_AFTER_SELECT_LIST |= {"INTERSECT", ")"}


@lru_cache(maxsize=1024)
def _words(sql: str) -> tuple[str, ...]:
    words: list[str] = []
    in_path = False
    for text, quoted in spans_of(sql):
        for word in [text] if quoted else [found[0] for found in _WORD.finditer(text)]:
            # The keys of a path into semi-structured data, `v:Order.Id`, keep their letter case.
            in_path = word == ":" or (in_path and (word in ".[]" or words[-1] in ":.["))
            if PLACEHOLDER.fullmatch(word):
                words.append("".join(word.split()))
            elif word.startswith('"') and word == quote(new_name(word[1:-1])):
                words.append(word[1:-1] if word[1:-1].isidentifier() else word)
            elif word != ";":
                words.append(word if quoted or in_path else word.upper())
    return tuple(words)


def canonical(sql: str) -> str:
    return " ".join(_words(sql))


def names_among(text: str) -> set[str]:
    """The words of a canonical text as upper-case names."""
    return {word.strip('"').upper() for word in re.findall(r'"[^"]*"|\S+', text)}


def _split(query: str) -> tuple[list[str], list[list[str]]]:
    """A query's words outside its select lists, and the items of those lists."""
    words = _words(query)
    outside: list[str] = []
    items: list[list[str]] = []
    # How many brackets are open within a select list, or None outside one.
    depth: int | None = None
    for index, word in enumerate(words):
        compares = word == "FROM" and words[index - 1] == "DISTINCT"
        if depth == 0 and word in _AFTER_SELECT_LIST and not compares and words[index - 1] not in (":", ".", "WITHIN"):
            depth = None
        if depth is None or (words[index - 1] == "SELECT" and depth == 0 and word == "DISTINCT"):
            outside.append(word)
            if word == "SELECT":
                depth = 0
                items.append([])
        elif depth == 0 and word == ",":
            items.append([])
        else:
            depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
            items[-1].append(word)
    return outside, items


def select_items(query: str) -> list[str]:
    return [" ".join(item) for item in _split(query)[1]]


def row_selection(query: str, consulted: Collection[str] = ()) -> str:
    """What decides which rows a query gives: all but its select lists, and the items of those that the rest reads.

    :param consulted: Upper-case names of the query's columns that pick rows later on.
    """
    outside, items = _split(query)
    computed = {
        " ".join(item): item[-1].strip('"').upper()
        for item in items
        if len(item) > 1 and not (len(item) == 3 and item[1] == ".")
    }
    parts = [" ".join(outside)]
    while read := [text for text, name in computed.items() if name in {*consulted, *names_among(" ".join(parts))}]:
        parts += sorted(read)
        computed = {text: name for text, name in computed.items() if text not in read}
    return "\n".join(parts)
