"""The statements of a first run, without a Snowflake client.

The engine itself produces them, against a session that only takes notes. What a real run asks Snowflake for is
assumed: the source has the columns that the contract and its query name, typed by what is done with them.
"""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from types import SimpleNamespace
from typing import Any

from ..contracts import Contract, Environment
from ..contracts.quality import FreshnessRule
from ..contracts.vocabulary import FILE_KINDS, HTTP_KINDS
from ..errors import PlanError
from ..planning import plan_contract
from ..session import Result, Session
from ..sql import files, fragments
from ..sql.file_options import FORMAT_TYPES, FileOptions, declared_schema, options_of
from ..sql.preparation import add_composite_keys
from ..sql.quoting import new_name, quote
from ..sql.relation import TEXT, Relation
from ..sql.types import Column, DataType
from .context import Run, RunOptions
from .feed import Feed
from .load import Load
from .modes import Writer
from .records import Outcome
from .sources import STREAM_COLUMNS, build, query_feed
from .windows import slices_of

_NOTE = (
    "-- A first run, rendered without Snowflake: columns that the contract does not name are left out, and types\n"
    "-- that it does not give are assumed. Governance is applied by difference: `plan` with a connection lists it.\n"
)


class _Notes(Session):
    """Keeps the statements that would change something or read rows, and finds nothing in the catalog."""

    def __init__(self) -> None:
        super().__init__(SimpleNamespace(cursor=None, database="CURRENT_DATABASE", schema="CURRENT_SCHEMA"))
        self.statements: list[str] = []

    def list_names(self, kind: str, scope: str = "ACCOUNT", like: str | None = None) -> list[str]:
        return []

    def create_schema(self, database: str, schema: str, with_database: bool, with_schema: bool = True) -> None:
        self.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(database, schema)}")

    def execute(self, sql: str, **options: Any) -> Result:
        self.statements.append(sql)
        return Result("", ["number of rows inserted", "number of rows updated"], [(1, 1)])


class _Rendering(Load):
    """A load in which one row passes every rule."""

    def _open(self) -> tuple[Feed, Relation | None, list[Column] | None]:
        run, source = self.run, self.run.contract.source
        columns = _assumed_columns(run.contract)
        if source.kind in FILE_KINDS | HTTP_KINDS:
            feed = _landed(run, columns)
        else:
            feed = query_feed(run)
            columns += [Column(name, TEXT) for name in STREAM_COLUMNS if feed.consumed]
        relation = build(run, feed, columns)
        untyped = [name for name, type_ in relation.types.items() if type_ is None]
        relation = relation.typed(Column(name, _assumed_type(run.contract, name)) for name in untyped)
        return feed, add_composite_keys(relation, run.contract), None

    def _judge(self, writer: Writer) -> None:
        aggregates, queries = self.progress.measures(writer.batch) if self.progress else ({}, {})
        sql, keys = self._gate(writer).question(aggregates, {**queries, **writer.questions()})
        self.run.session.execute(sql)
        report = self.outcome.report
        report.read, report.to_write, report.quarantined = 1, 1, int(writer.batch.quarantined != "FALSE")
        writer.check({**dict.fromkeys(keys, 1), "late": 0}, report)

    def _confirm_schema(self) -> None:
        self.outcome.schema_changes = self.fit.changes


class _Timeless(Run):
    """A run whose clock stands still and whose temporary names are fixed, so that two renderings can be compared."""

    def now(self) -> datetime:
        return datetime.fromisoformat("1970-01-01")

    def unique_suffix(self) -> str:
        return "TEMPORARY"


def render_contract(contract: Contract, environment: Environment) -> list[str]:
    plan = plan_contract(contract, environment)
    if plan.blockers:
        plan.require_runnable()
    if (shape := contract.effective_shape) and shape.flatten.enabled:
        raise PlanError("A flatten's columns come from the data, so it cannot be rendered. Use `run --dry-run`.")
    named = fragments.parameters_in(str(contract.to_mapping())) - contract.runtime_parameters.keys()
    parameters = {
        name: "1970-01-01" if name == "ds" or "date" in name or "interval" in name else name for name in named
    }
    ungoverned = contract.model_copy(update={"annotations": None, "access": None, "dry_run": False})
    notes = _Notes()
    run = _Timeless(notes, ungoverned, environment, "<run id>", RunOptions(parameters=parameters))
    if (block := contract.execution.slicing) and (block.start or getattr(block, "windows", None)):
        run.options = RunOptions(parameters=parameters, slice=slices_of(run, block)[0])
    run.session = notes
    load = _Rendering(run, Outcome(str(plan.status)))
    load.plan()
    load.execute()
    run.drop_temporary()
    return [_NOTE + notes.statements[0], *notes.statements[1:]]


def _landed(run: Run, columns: list[Column]) -> Feed:
    """Files, or downloads once they are staged, go through a landing table."""
    source = run.contract.source
    is_file = source.kind in FILE_KINDS
    options = FileOptions.of(options_of(source) if is_file else {})
    data_format = source.data_format or ("csv" if is_file else "json")
    delimited = FORMAT_TYPES[data_format] == "CSV"
    table, layout = run.temporary("LANDING"), files.landing_layout(len(columns) + 1 if delimited else None, ())
    location = run.fill_text(source.path or options.stage or "") if is_file else "<downloads>"
    location = "@<a temporary stage over the URL>" if "://" in location else f"@{location.lstrip('@')}"
    copies = files.copy_files(
        table, layout, location, ["<the files that LIST finds>"], options.format_clause(data_format)
    )
    for statement in (files.create_landing(table, layout), *copies):
        run.session.execute(statement)
    fields = {
        column.name: files.field(position) if delimited else files.member([column.name])
        for position, column in enumerate(columns, 1)
    }
    if options.expressions:
        raw = ", ".join(fields.values()) if delimited else files.RECORD
        given = {new_name(name): fragments.embed(run.fill_sql(sql)) for name, sql in options.expressions.items()}
        return Feed(files.select(given, f"SELECT {raw} FROM {table}"), [location])
    return Feed(files.select(fields, f"SELECT * FROM {table}"), [location])


def _assumed_type(contract: Contract, name: str) -> DataType:
    slicing = contract.execution.slicing
    times = [
        contract.scd2_effective_from_column,
        slicing and slicing.column,
        *(contract.watermark.columns if contract.watermark else ()),
        *(rule.column for rule in contract.quality_rules.custom.values() if isinstance(rule, FreshnessRule)),
    ]
    renamed = {new_name(old): new_name(new) for old, new in contract.column_mapping.items()}
    if renamed.get(name, name) not in {new_name(time) for time in times if time}:
        return TEXT
    mark = contract.watermark
    numeric = mark and str(mark.lookback or mark.initial or mark.override).replace(".", "").isdigit()
    return DataType.parse("NUMBER" if numeric else "TIMESTAMP_NTZ")


def _assumed_columns(contract: Contract) -> list[Column]:
    source, steps = contract.source, contract.transform
    declared: dict[str, DataType] = {}
    listed: list[str] = []
    if source.kind in FILE_KINDS:
        options = FileOptions.of(options_of(source))
        declared = {new_name(name): type_ for name, type_ in declared_schema(source).items()}
        listed = [*(options.expressions or options.columns or map(quote, declared))]
    elif source.kind == "sql":
        listed = fragments.outputs_of(fragments.check_query(source.query or ""))
    made = {new_name(name) for name in (*steps.derive, *steps.composite_keys, *contract.column_mapping.values())}
    names = [new_name(name) for name in listed] or [n for n in map(new_name, _mentioned(contract)) if n not in made]
    return [
        Column(name, declared.get(name) or _assumed_type(contract, name)) for name in dict.fromkeys(names or ["COLUMN"])
    ]


def _mentioned(contract: Contract) -> Iterator[str]:
    """The columns that the contract names. After a shape, only those that the shape reads come from the source."""
    rules, steps = contract.quality_rules, contract.transform
    yield from (*contract.select_columns, *contract.column_mapping)
    if shape := contract.effective_shape:
        paths = [*(step.column for step in shape.parse_json), *(step.path for step in shape.arrays), *shape.columns]
        made = {step.alias for step in shape.parse_json} | {step.alias for step in shape.arrays}
        made |= {step.alias for step in shape.zip_arrays}
        yield from (root for path in paths if (root := path.partition(".")[0]) not in made)
        yield from (path.partition(".")[0] for step in shape.zip_arrays for path in step.columns)
        if shape.columns:
            return
    yield from (*contract.merge_keys, *rules.required_columns, *rules.not_null, *rules.unique_key)
    yield from (*rules.accepted_values, *rules.max_null_ratio, *steps.cast, *steps.standardize)
    yield from (*contract.hash_keys, *contract.hash_exclude_columns, *contract.scd2_change_columns)
    yield from (part for parts in steps.composite_keys.values() for part in parts)
    yield from (rule.column for rule in rules.custom.values() if isinstance(rule, FreshnessRule))
    yield from contract.watermark.columns if contract.watermark else ()
    slicing = contract.execution.slicing
    yield from filter(
        None, (contract.scd2_effective_from_column, contract.scd2_sequence_by, slicing and slicing.column)
    )
    expressions = [contract.filter_expression, contract.scd2_apply_as_deletes, *steps.derive.values()]
    for sql in filter(None, [*expressions, *(rule.expression for rule in rules.expressions)]):
        yield from fragments.columns_in(sql)
    if step := steps.deduplicate:
        yield from (*step.keys, *(() if isinstance(step.order_by, str) else (key.column for key in step.order_by)))
    if contract.mode.keyed:
        yield "OTHER_COLUMNS"
