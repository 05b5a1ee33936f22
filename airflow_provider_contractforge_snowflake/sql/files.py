"""The statements that bring staged files into a landing table, and the queries that read it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from .conditions import TRUE, where
from .file_options import METADATA
from .quoting import Table, literal, quote
from .schema import NO_COLLATION
from .types import DataType, as_text

MAX_FILES_PER_STATEMENT = 1000
MAX_FIELDS = 4096
FILE, LINE = "__CF_FILENAME", "__CF_FILE_ROW_NUMBER"
# NULL, or the number of the first thing that is wrong with the row.
FAULT = "__CF_FAULT"
# A width at which a record that has more fields than were landed would fit.
OVERFLOW = "__CF_OVERFLOW"
RECORD = "__CF_RECORD"
_JSON_SPACE = " \t\r"
_LONGEST_CELL = 300
METADATA_TYPES = {
    name: DataType.parse(type_)
    for name, type_ in zip(METADATA, ("VARCHAR", "NUMBER", "VARCHAR", "TIMESTAMP_NTZ", "TIMESTAMP_LTZ"), strict=True)
}

# A landing table's columns: name, type and what fills it.
Layout = list[tuple[str, str, str]]


def field(position: int) -> str:
    """The landing column of a CSV field, counted from 1."""
    return f"__CF_F{position}"


def metadata_column(name: str) -> str:
    return f"__CF_{name.upper()}"


def landing_layout(width: int | None, metadata: Iterable[str]) -> Layout:
    """`width` text fields, or with None one semi-structured record."""
    wanted = {"filename", "file_row_number", *metadata}
    layout = [
        (metadata_column(name), str(type_), f"METADATA${name.upper()}")
        for name, type_ in METADATA_TYPES.items()
        if name in wanted
    ]
    if width is None:
        return [*layout, (RECORD, "VARIANT", "$1")]
    # NVL2 is among the functions that a COPY is documented to take, and IS NULL is not.
    fitting = str(MAX_FIELDS)
    for step in (2**power for power in range(11, 5, -1) if 2**power > width):
        fitting = f"NVL2(${step}, {fitting}, {step})"
    overflow = f"NVL2(${width}, {fitting}, NULL)"
    fields = [(field(position), "VARCHAR", f"${position}") for position in range(1, width + 1)]
    return [*layout, (OVERFLOW, "NUMBER(9,0)", overflow), *fields]


def create_landing(table: Table, layout: Layout) -> str:
    return (
        f"CREATE TEMPORARY TABLE {table} ({', '.join(f'{name} {type_}' for name, type_, _ in layout)}) {NO_COLLATION}"
    )


def _batches(names: Sequence[str]) -> list[str]:
    starts = range(0, len(names), MAX_FILES_PER_STATEMENT)
    return [f"({', '.join(map(literal, names[start : start + MAX_FILES_PER_STATEMENT]))})" for start in starts]


def copy_files(table: Table, layout: Layout, location: str, names: Sequence[str], file_format: str) -> list[str]:
    """An error stops nothing, so that every file is reported on. The last options override those of the stage."""
    on_error = "CONTINUE" if file_format.startswith(("TYPE = CSV", "TYPE = JSON")) else "SKIP_FILE"
    return [
        f"COPY INTO {table} FROM (SELECT {', '.join(sql for *_, sql in layout)} FROM {literal(location)}) "
        f"FILES = {batch} FILE_FORMAT = ({file_format}) "
        f"ON_ERROR = {on_error} PURGE = FALSE TRUNCATECOLUMNS = FALSE RETURN_FAILED_ONLY = FALSE"
        for batch in _batches(names)
    ]


def copy_between_stages(target: str, location: str, names: Sequence[str]) -> list[str]:
    return [f"COPY FILES INTO {literal(target)} FROM {literal(location)} FILES = {batch}" for batch in _batches(names)]


def infer_schema(location: str, names: Sequence[str], file_format: Table) -> list[str]:
    return [
        f"SELECT COLUMN_NAME, TYPE, FILENAMES FROM TABLE(INFER_SCHEMA(LOCATION => {literal(location)}, "
        f"FILE_FORMAT => {literal(str(file_format))}, FILES => {batch})) ORDER BY ORDER_ID"
        for batch in _batches(names)
    ]


def has_text(width: int) -> str:
    """Whether a landed CSV record is more than a line of separators and spaces."""
    cases = "".join(f" WHEN TRIM({field(position)}) <> '' THEN TRUE" for position in range(1, width + 1))
    return f"CASE{cases} ELSE FALSE END"


def first_records(table: Table, width: int, count: int) -> str:
    """Each file's records from the first that holds any text."""
    fields = ", ".join(f"LEFT({field(position)}, {_LONGEST_CELL})" for position in range(1, width + 1))
    starts = f"{FILE} AS NAME, MIN({LINE}) AS ORIGIN, MIN(IFF({has_text(width)}, {LINE}, NULL)) AS FILLED"
    return (
        f"SELECT {FILE}, {LINE}, F.ORIGIN, {OVERFLOW}, {fields} FROM {table} JOIN "
        f"(SELECT {starts} FROM {table} GROUP BY {FILE}) AS F "
        f"ON {FILE} = F.NAME AND {LINE} BETWEEN F.FILLED AND F.FILLED + {count - 1} ORDER BY 1, 2"
    )


def head_layout(records: int, length: int) -> Layout:
    """Lands the start of each file's first records, and NULL for the others."""
    first = ", ".join(map(str, range(1, records + 1)))
    head = f"IFF(METADATA$FILE_ROW_NUMBER IN ({first}), SUBSTR($1, 1, {length}), NULL)"
    return [*landing_layout(None, ())[:-1], (field(1), "VARCHAR", head)]


def heads(table: Table, between: str, length: int) -> str:
    """What `head_layout` landed of each file, as the one text HEAD."""
    head = f"LEFT(LISTAGG({field(1)}, {literal(between)}) WITHIN GROUP (ORDER BY {LINE}), {length})"
    return f"SELECT {FILE}, {head} AS HEAD FROM {table} WHERE {field(1)} IS NOT NULL GROUP BY 1"


def record_keys(table: Table) -> str:
    """Each key of the landed records with each type of its values."""
    return (
        f"SELECT F.KEY, TYPEOF(F.VALUE) FROM {table}, "
        f"LATERAL FLATTEN(INPUT => {RECORD}, MODE => 'OBJECT') AS F GROUP BY 1, 2 ORDER BY 1, 2"
    )


def line_counts(table: Table, *, strip_outer_array: bool, allow_duplicate: bool) -> str:
    """For each file that was landed as lines of text: the records in its lines of valid JSON, and its other lines."""
    parsed = f"TRY_PARSE_JSON({field(1)}, 'd')" if allow_duplicate else f"TRY_PARSE_JSON({field(1)})"
    records = "IFF(IS_ARRAY(J), ARRAY_SIZE(J), 1)" if strip_outer_array else "1"
    filled = f"TRIM({field(1)}, {literal(_JSON_SPACE)}) <> ''"
    return (
        f"SELECT {FILE}, SUM(IFF(J IS NULL, 0, {records})), COUNT_IF(J IS NULL) "
        f"FROM (SELECT {FILE}, {parsed} AS J FROM {table} WHERE {filled}) GROUP BY 1"
    )


def member(spellings: Sequence[str]) -> str:
    """A field of the landed record, which files may spell in different cases. A JSON null is NULL."""
    values = [f"STRIP_NULL_VALUE(GET({RECORD}, {literal(name)}))" for name in spellings]
    return values[0] if len(values) == 1 else f"COALESCE({', '.join(values)})"


def variant_text(variant: str, family: str | None) -> str:
    """A value as text. Snowflake would write times and bytes as the session's output formats say."""
    kinds = ("TIMESTAMP_NTZ", "TIMESTAMP_LTZ", "TIMESTAMP_TZ") if family and "TIMESTAMP" in family else (family,)
    exact = [
        as_text(f"AS_{kind}({variant})", DataType(kind))
        for kind in kinds
        if kind and kind.startswith(("TIME", "DATE", "BINARY"))
    ]
    return f"COALESCE({', '.join(exact)}, CAST({variant} AS VARCHAR))" if exact else f"CAST({variant} AS VARCHAR)"


def among(names: Iterable[str]) -> str:
    return f"{FILE} IN ({', '.join(map(literal, names))})"


def choice(cases: Sequence[tuple[str, object]]) -> str:
    """The value of the first case that holds. The last one's condition is taken for granted."""
    if len({value for _, value in cases}) == 1:
        return str(cases[0][1])
    return f"CASE {' '.join(f'WHEN {when} THEN {value}' for when, value in cases[:-1])} ELSE {cases[-1][1]} END"


def select(columns: Mapping[str, str], source: str, condition: str = TRUE) -> str:
    items = ", ".join(f"{sql} AS {quote(name)}" for name, sql in columns.items())
    return f"SELECT {items} FROM ({source}){where(condition)}"


def with_faults(source: str, conditions: Sequence[str]) -> str:
    cases = "".join(f" WHEN {condition} THEN {number}" for number, condition in enumerate(conditions))
    return f"SELECT *, {f'CASE{cases} END' if cases else 'NULL'} AS {FAULT} FROM ({source})"


def census(source: str, samples: Mapping[int, str]) -> str:
    """Rows of `with_faults` counted by file and fault, with the first line and the text at fault in it."""
    cases = "".join(f" WHEN {number} THEN {sql}" for number, sql in samples.items())
    sample = f"MIN_BY(LEFT(CASE {FAULT}{cases} END, 60), {LINE})" if cases else "NULL"
    return f"SELECT {FILE}, {FAULT}, COUNT(*), MIN({LINE}), {sample} FROM ({source}) GROUP BY 1, 2 ORDER BY 1, 4"
