"""Snowflake's data metric functions for the quality rules that have one. They watch the target and gate nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..contracts import Contract
from ..sql.quoting import Names, Table, literal, quote, quote_all
from ..sql.rules import listed_values
from ..sql.types import TIMESTAMPS, Column
from .actual import Actual
from .steps import METRIC, Step

SCHEDULE = "DATA_METRIC_SCHEDULE"
_MEASURABLE = {"DATE", "FLOAT", "NUMBER", "VARCHAR", *TIMESTAMPS}


def _wanted(contract: Contract) -> Iterator[tuple[str, Sequence[str], Sequence[object]]]:
    rules = contract.quality_rules
    yield from (("NULL_COUNT", [name], ()) for name in rules.not_null)
    yield from (("NULL_PERCENT", [name], ()) for name in rules.max_null_ratio)
    yield from (("ACCEPTED_VALUES", [name], values) for name, values in rules.accepted_values.items())
    # A history repeats its keys by design.
    if rules.unique_key and not contract.mode.traits.versioned:
        yield "DUPLICATE_COUNT", rules.unique_key, ()
    if rules.min_rows:
        yield "ROW_COUNT", [], ()


def metric_steps(
    contract: Contract, table: Table, columns: Sequence[Column], actual: Actual, known: dict[str, str]
) -> list[Step]:
    """`known` has the schedule and the value lists as they were sent, for Snowflake gives neither back as written."""
    types, steps = {column.name: column.type for column in columns}, []
    names, outdated = Names(types), []
    for function, declared, values in _wanted(contract):
        found = tuple(names.find(name) or name for name in declared)
        step = Step(METRIC, function, ",".join(found) or None, group=function)
        steps.append(step)
        if unfit := [name for name in found if name not in types or types[name].family not in _MEASURABLE]:
            step.fail(f"It measures text, number, date and timestamp columns of the target, and {unfit[0]} is none.")
            continue
        arguments = quote_all(found)
        if values:
            name = quote(found[0])
            arguments += f", {name} -> {name} IN ({listed_values(types[found[0]], values)})"
        step.value = f"SNOWFLAKE.CORE.{function} ON ({arguments})"
        if (function, found) in actual.metrics:
            step.previous = known.get(step.label, step.value)
        if step.previous == step.value:
            step.status = "UNCHANGED"
            continue
        step.template, step.clause = (f"ALTER TABLE {table} ADD DATA METRIC FUNCTION ", ""), step.value
        if step.previous:
            drop = (f"ALTER TABLE {table} DROP DATA METRIC FUNCTION ", "")
            outdated.append(
                Step(METRIC, function, step.column, None, step.previous, template=drop, clause=step.previous)
            )
    if "metrics" in actual.unread:
        for step in steps:
            step.fail(actual.unread["metrics"])
        return steps
    return [*_schedule(contract, table, known), *outdated, *steps]


def _schedule(contract: Contract, table: Table, known: dict[str, str]) -> Iterator[Step]:
    if schedule := contract.snowflake.data_metric_schedule:
        step = Step(METRIC, SCHEDULE, None, schedule, template=(f"ALTER TABLE {table} SET {SCHEDULE} = ", ""))
        step.previous = known.get(step.label)
        if step.previous == schedule:
            step.status = "UNCHANGED"
        else:
            step.clause = literal(schedule)
        yield step


def sent_metrics(steps: Sequence[Step]) -> dict[str, str]:
    """What to add to `known`."""
    sent = (step for step in steps if step.kind == METRIC and step.status == "APPLIED")
    return {step.label: step.value for step in sent if step.value and step.key in (SCHEDULE, "ACCEPTED_VALUES")}
