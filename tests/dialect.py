"""Has sqlfluff's Snowflake dialect, a grammar that we did not write, parse what the product sends during the tests.

Parsing is slow, so a statement is parsed only if it is of a new kind: its outline or one of its words has not been
seen in this run of the suite.
"""

import logging
import re
from functools import cache
from hashlib import sha256

_NOISE = re.compile(r"""'(?:[^'\\]|\\.|'')*'|"(?:[^"]|"")*"|\$\$.*?\$\$|--[^\n]*|\b_\w*|\b\w*\d\w*""", re.DOTALL)


def _one_tag_a_clause(statement):
    tokens = rf"{_NOISE.pattern}|(, )(?=\")"
    return re.sub(
        tokens, lambda found: ', COLUMN "A" SET TAG ' if found[1] else found[0], statement[0], flags=re.DOTALL
    )


# Forms that are in Snowflake's reference and not in sqlfluff's grammar, each with the nearest form that is in both.
GAPS = {
    r"^EXPLAIN USING \w+ (?=MERGE)": "",
    r"^ALTER ICEBERG TABLE": "ALTER TABLE",
    r"^CREATE TEMPORARY FILE FORMAT": "CREATE FILE FORMAT",
    r"\bINTERVAL (DAY|YEAR)\(\d\) TO (SECOND\(\d\)|MONTH)|\b(ARRAY|OBJECT|MAP)\(([\w ,]|\([\d,]+\))+\)": "VARIANT",
    r"(?<=SET DATA TYPE VARCHAR) COLLATE '[\w-]+'": "",
    r"(?<=TYPE = JSON )((?:\w+ = \w+ )*?)MULTI_LINE = \w+ ": r"\1",
    r"NULL_IF = \(\)": "NULL_IF = ('')",
    r"(?s)(?<=^ALTER TABLE ).* MODIFY COLUMN .* SET TAG .*": _one_tag_a_clause,
    r"(ADD|DROP) DATA METRIC FUNCTION .*": 'ADD DATA METRIC FUNCTION SNOWFLAKE.CORE.NULL_COUNT ON ("A")',
}
_LONGEST = 30_000


def is_ours(statement):
    return '"product":"contractforge"' in statement.query_tag and statement.errno not in (2, 1003)


def _kind(sql):
    bare = _NOISE.sub("", sql)
    words, outline = set(re.findall(r"\b[A-Z][A-Z_$]+\b", bare)), None
    while outline != bare:
        outline, bare = bare, re.sub(r"\([^()]*\)", "", bare)
    return {*words, tuple(dict.fromkeys(re.findall(r"\b[A-Z][A-Z_$]+\b", outline)))}


@cache
def _linter():
    from sqlfluff.core import FluffConfig, Linter

    # Airflow logs at INFO, at which sqlfluff prints every tree.
    logging.getLogger("sqlfluff").setLevel(logging.WARNING)
    limits = {"large_file_skip_byte_limit": 0, "max_parse_depth": 0}
    return Linter(config=FluffConfig(overrides={"dialect": "snowflake", "templater": "raw", **limits}))


def faults(sql):
    # sqlfluff takes a backslash in a quoted name for an escape, and Snowflake does not.
    sql = _NOISE.sub(lambda found: found[0].replace("\\", "/") if found[0][0] == '"' else found[0], sql)
    for gap, nearest in GAPS.items():
        sql = re.sub(gap, nearest, sql)
    return [violation.desc() for violation in _linter().parse_string(sql + "\n").violations]


def unparsable(statements, seen):
    """The statements of new kinds that sqlfluff rejects, each with its first complaint.

    `seen` is a folder, so that workers can share it. It gets a file for each word and outline.
    """
    found = []
    for sql in sorted({statement.sql for statement in statements if is_ours(statement)}, key=len):
        if len(sql) >= _LONGEST:
            continue
        marks = [seen / sha256(str(part).encode()).hexdigest() for part in _kind(sql)]
        if new := [mark for mark in marks if not mark.exists()]:
            for mark in new:
                mark.touch()
            found += [f"{fault}\n{sql}" for fault in faults(sql)[:1]]
    return found
