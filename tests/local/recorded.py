"""Replay results that were recorded from a real account, and say how the local Snowflake's answers compare.

``python -m tests.local.recorded FOLDER [--show OUTCOME]`` prints the figures for a folder of sqllogictest files.
"""

import argparse
import json
import math
import re
from collections import Counter
from dataclasses import dataclass
from datetime import date, time
from itertools import groupby
from pathlib import Path

import sqlglot
from snowflake.connector import Error
from sqlglot import exp

from airflow_provider_contractforge_snowflake.local import LocalSnowflake

OUTCOMES = ("passed", "refused", "blocked", "varies", "skipped", "wrong", "misleading")
NOT_EMULATED, NO_SUCH_OBJECT = 2, 2043
MISSING = re.compile(r"(\w+)' does not exist")
# A URL, an IP address, or a domain name inside a string.
NAMES_HOST = re.compile(
    r"\w://|mailto:|\b\d{1,3}(\.\d{1,3}){3}\b|\b[0-9a-f]{4}:[0-9a-f]{0,4}:[0-9a-f:]+|\w@[\w-]+\.\w"
    r"|\w\.(com|org|net|edu|gov|io)\b",
    re.IGNORECASE,
)
# Snowflake does not promise the same answer twice.
VARIES = re.compile(
    "|".join(
        [
            r"\b(CURRENT_\w+|LOCALTIME(STAMP)?|SYSDATE|SYSTIMESTAMP|GETDATE|ACCOUNT_USAGE|\w+_HISTORY)\b",
            r"\b(RANDOM|RANDSTR|UNIFORM|NORMAL|HASH|HASH_AGG|ANY_VALUE|HLL|APPROX_\w+|SYSTEM\$STREAM_HAS_DATA)\s*\(",
            # The order of ties: in a window, among equal numbers of two types, and among the groups that SEQ numbers.
            r"PARTITION BY (?P<key>\w+) ORDER BY (?P=key)\b|ARRAY_SORT\(.*::(REAL|FLOAT|DOUBLE)|\bSEQ\b.*GROUP BY",
        ]
    ),
    re.IGNORECASE | re.DOTALL,
)
# A statement that makes or changes one named object.
CHANGES = re.compile(
    r"(?:CREATE\b.*?\b(?:TABLE|VIEW|FUNCTION|SEQUENCE|STREAM|STAGE|PROCEDURE|TASK|PIPE)(?: IF NOT EXISTS)?"
    r"|ALTER TABLE|UPDATE|DELETE FROM|(?:INSERT|MERGE|COPY)\b.*?\bINTO)\s*@?([\w.$]+)",
    re.IGNORECASE | re.DOTALL,
)


@dataclass
class Record:
    place: str
    kind: str
    sql: str
    expected: list[str]

    @property
    def is_result(self):
        """A statement that only has to succeed prepares the results after it."""
        return self.kind != "statement ok"


def records(path):
    text = path.read_bytes().decode(errors="replace")
    headers = list(re.finditer(r"^(statement ok|statement error|query)\b.*\n", text, re.MULTILINE))
    for header, end in zip(headers, [*(later.start() for later in headers[1:]), len(text)], strict=True):
        body = re.sub(r"\n*(exclude-from-coverage\n)?\Z", "", text[header.end() : end])
        sql, _, expected = f"{body}\n".partition("\n----\n")
        line = text.count("\n", 0, header.start()) + 1
        yield Record(f"{path}:{line}", header[1], sql.strip(), expected.split("\n")[:-1])


def written(value):
    """A value as the recorder wrote it."""
    if value is None or isinstance(value, bool):
        return "NULL" if value is None else str(value).upper()
    if isinstance(value, date | time):
        return f"'{value.isoformat()}'"
    if isinstance(value, bytes | bytearray):
        return f"x'{value.hex()}'"
    if isinstance(value, str) and value.lstrip()[:1] in {"[", "{"}:
        try:
            parsed = json.loads(re.sub(r"\bundefined\b", "null", value))
        except ValueError:
            return value
        return f"'{json.dumps(parsed, separators=(',', ':'))}'"
    return str(value).replace("\n", "\\n") or "''"


def same_cell(value, text):
    if text.startswith("<REGEX>:"):
        return re.fullmatch(text.removeprefix("<REGEX>:"), written(value)) is not None
    if isinstance(value, float) and re.fullmatch(r"-?\d+\.\d+(e[-+]\d+)?|-?\de[-+]\d+", text):
        return math.isclose(value, float(text), rel_tol=1e-9)
    return written(value) == text


def same_row(row, line):
    cells = line.split("\t")
    if len(cells) == len(row) and all(map(same_cell, row, cells)):
        return True
    return "\t".join(map(written, row)).strip() == line.strip()


def sort_columns(sql, names):
    """The positions of the columns that the query sorts by: all, if it sorts by something that it does not show."""
    order = sqlglot.parse_one(sql, read="snowflake", error_level=sqlglot.ErrorLevel.IGNORE).args.get("order")
    keys = [
        key.this.name.upper() if key.this.key in {"column", "literal"} else ""
        for key in (order or exp.Order()).expressions
    ]
    if not all(key in names or key.isdigit() for key in keys):
        return range(len(names))
    return [int(key) - 1 if key.isdigit() else names.index(key) for key in keys]


def same_rows(rows, lines, keys):
    """Rows that the sort keys do not tell apart may come in any order."""
    left = list(lines)
    for _, tied in groupby(rows, lambda row: [row[key] for key in keys]):
        tied = list(tied)
        candidates, left = left[: len(tied)], left[len(tied) :]
        for row in tied:
            line = next((line for line in candidates if same_row(row, line)), None)
            if line is None:
                return False
            candidates.remove(line)
    return not left


def judge(cursor, record, known):
    """The outcome of one record, and what the local Snowflake said. ``known`` has the words of the earlier ones."""
    if NAMES_HOST.search(record.sql):
        return "skipped", ""
    try:
        rows = cursor.execute(record.sql).fetchall()
    except Error as error:
        if error.errno == NOT_EMULATED:
            return "refused", error.msg
        if record.kind != "statement error" and is_foreign(error, record, known):
            return "blocked", error.msg
        return "passed" if record.kind == "statement error" and same_error(
            error, record.expected[0]
        ) else "misleading", error.msg
    answer = "\n".join("\t".join(map(written, row)) for row in rows)
    if record.kind != "query":
        return "passed" if record.kind == "statement ok" else "wrong", answer
    names = [column.name.upper() for column in cursor.description]
    keys = sort_columns(record.sql, names) if re.search(r"ORDER\s+BY", record.sql, re.IGNORECASE) else []
    if same_rows(rows, record.expected, keys):
        return "passed", answer
    return "varies" if VARIES.search(record.sql) else "wrong", answer


def is_foreign(error, record, known):
    """Whether the record needs an object that the recorded account had, and that the file does not make."""
    if missing := MISSING.search(error.msg):
        return missing[1] not in known and missing[1] in record.sql.upper()
    return error.errno == NO_SUCH_OBJECT and record.sql.upper().startswith("USE ")


def same_error(error, recorded):
    """By its number, or by its last words where the number was not recorded."""
    if recorded[:6].isdigit():
        return int(recorded[:6]) == error.errno
    return recorded.rpartition(": ")[2] in error.msg


def replay(snowflake, path):
    """Each record of a file with its outcome.

    A mismatch is blocked, not wrong, if the record names an object that an earlier one failed to make or change, or if
    an earlier statement of another kind, such as USE or GRANT, was not run.
    """
    known, undone, unknown_state = set(), set(), False
    with snowflake.connect(session_parameters={"MULTI_STATEMENT_COUNT": 0}) as connection:
        cursor = connection.cursor()
        cursor.execute("CREATE OR REPLACE DATABASE RECORDED")
        for record in records(path):
            outcome, answer = judge(cursor, record, known)
            sql = re.sub(r"(?m)^\s*--.*", "", record.sql).strip().upper()
            words = set(re.findall(r"\w+", sql))
            known, depends = known | words, undone & words
            if outcome in {"wrong", "misleading"} and (depends or unknown_state):
                outcome = "blocked"
            if change := CHANGES.match(sql):
                name = change[1].rpartition(".")[2]
                if outcome == "passed" and sql.startswith("CREATE") and depends <= {name}:
                    undone.discard(name)
                elif outcome != "passed" or depends:
                    undone.add(name)
            elif outcome != "passed" and not record.is_result and not sql.startswith(("SELECT", "WITH")):
                unknown_state = True
            yield record, outcome, answer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--show", nargs="*", default=[], choices=OUTCOMES, help="print the records with these outcomes")
    arguments = parser.parse_args()
    results, preparations = Counter(), Counter()
    with LocalSnowflake() as snowflake:
        for path in sorted(arguments.folder.rglob("*.slt")):
            for record, outcome, answer in replay(snowflake, path):
                (results if record.is_result else preparations)[outcome] += 1
                if outcome in arguments.show:
                    print(f"## {outcome} {record.place}", record.sql, "--", *record.expected, "--", answer, sep="\n")
    for name, counts in (("results", results), ("preparations", preparations)):
        print(counts.total(), f"{name}:", ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES))


if __name__ == "__main__":
    main()
