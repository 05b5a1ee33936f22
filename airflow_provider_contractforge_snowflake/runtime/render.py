"""The statements of a first run, without a Snowflake client.

The engine itself produces them, against a session that only takes notes. What a real run asks Snowflake for is
assumed: the source has the columns that the contract and its query name, typed by what is done with them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from ..context import RunContext
from ..contracts import Contract, Environment
from ..contracts.quality import FreshnessRule
from ..errors import PlanError
from ..planning import plan_contract
from ..request import Journal, Request, RunOptions
from ..session import Result, Session
from ..sources import Reader, reader_for
from ..sources.preparing import Prepared, build
from ..sql import fragments
from ..sql.batch import Profile
from ..sql.conditions import FALSE
from ..sql.preparation import add_composite_keys
from ..sql.quoting import new_name, quote
from ..sql.relation import TEXT
from ..sql.types import Column, DataType
from .commit import committing
from .execute import gate_of, questions_of, send_ddl
from .plan import LoadPlan, plan_load
from .records import Outcome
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
    notes, outcome = _Notes(), Outcome(str(plan.status))
    request = Request(notes, ungoverned, environment, "<run id>", RunOptions(parameters=parameters), Journal())
    if (block := contract.execution.slicing) and (block.start or getattr(block, "windows", None)):
        request = replace(request, options=RunOptions(parameters=parameters, slice=slices_of(request, block)[0]))
    run = RunContext.without_evidence(request, request.declared_target, rendered=True)
    _send(plan_load(run, _assumed_source(reader_for(run)), None, outcome), outcome)
    request.drop_temporary()
    return [_NOTE + notes.statements[0], *notes.statements[1:]]


def _send(plan: LoadPlan, outcome: Outcome) -> None:
    """The plan's statements, as if one row were written and one quarantined."""
    run, writer, consumed = plan.run, plan.writer, plan.run.source_kind.consumed
    assert writer
    quarantined = 0 if writer.batch.quarantined is FALSE else 1
    outcome.report.profile = Profile(1 + quarantined, quarantined=quarantined, answers=defaultdict(lambda: 1))
    question = gate_of(plan, writer, outcome).question(*questions_of(plan, writer))[0]
    for table in plan.temporary_tables:
        run.create_temporary(table.table, table.create_empty() if consumed else table.create_filled())
    if not consumed:
        run.session.execute(question)
    send_ddl(plan, outcome)
    with committing(plan, outcome, None):
        for statement in [*(table.fill() for table in plan.temporary_tables), question] if consumed else ():
            run.session.execute(statement)
        outcome.counts = writer.write(outcome.report.profile)


def _assumed_source(reader: Reader) -> Prepared:
    contract, declared = reader.run.contract, reader.declared_columns()
    steps = contract.transform
    made = {new_name(name) for name in (*steps.derive, *steps.composite_keys, *contract.column_mapping.values())}
    names = list(declared) or [name for name in map(new_name, _mentioned(contract)) if name not in made] or ["COLUMN"]
    columns = [Column(name, declared.get(name) or _assumed_type(contract, name)) for name in dict.fromkeys(names)]
    extract = reader.sketch(columns)
    relation = build(reader, extract, extract.columns or columns)[0]
    untyped = [name for name, type_ in relation.types.items() if type_ is None]
    relation = relation.typed(Column(name, _assumed_type(contract, name)) for name in untyped)
    return Prepared(extract, add_composite_keys(relation, contract))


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
    yield from filter(None, (*contract.event_order, slicing and slicing.column))
    expressions = [contract.filter_expression, contract.delete_condition, *steps.derive.values()]
    for sql in filter(None, [*expressions, *(rule.expression for rule in rules.expressions)]):
        yield from fragments.columns_in(sql)
    if step := steps.deduplicate:
        yield from (*step.keys, *(() if isinstance(step.order_by, str) else (key.column for key in step.order_by)))
    if contract.mode.keyed:
        yield "OTHER_COLUMNS"
