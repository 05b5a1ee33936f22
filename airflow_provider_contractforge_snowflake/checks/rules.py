"""Checks as the engine's rules. A verdict carries the check's own report, so evidence and retries have it too."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, cast

from pydantic_core import to_json

from ..context import RunContext
from ..errors import ContractError, StatementError, TerminalError, TransientError
from ..runtime.freshness import freshness_reference
from ..session import columns_of, translated_errors
from ..sql import rules
from ..sql.batch import Batch
from ..sql.fragments import check_query
from ..sql.quoting import Table, quote
from ..sql.relation import Relation, relation_of
from ..sql.rules import Rule, Tally, Verdict
from ..sql.types import as_text
from .base import BaseCheck, CheckResult, CheckStatus

log = logging.getLogger(__name__)

# A report is written into the evidence as a literal, and into XCom.
MAX_DETAIL_LENGTH = 10_000


class Clock(NamedTuple):
    """The time, and the moment at which ages are measured. Both are UTC without a zone."""

    now: datetime
    as_of: datetime


# The run's clock while it calls a `validate`, for a subclass that hands on to a built-in check's.
_run_clock: ContextVar[Clock] = ContextVar("run_clock")
# Gives a built-in check's rule.
BuiltIn = Callable[[Relation, Clock], Rule]


def rule_for(check: BaseCheck, built_in: BuiltIn | None, label: str, run: RunContext, relation: Relation) -> Rule:
    """A check that does not fit the files fails like any other, so that the rest are still reported."""
    now = run.now()
    clock = Clock(now, freshness_reference(run, now))
    if built_in is None:
        return _rule(label, "check", call=lambda table: _call(check, run, clock, table), judge=lambda found, _: found)
    try:
        return replace(built_in(relation, clock), name=label)
    except TerminalError as error:
        verdict = _verdict_of(CheckResult(check.name, CheckStatus.FAILED, str(error)))
        return _rule(label, "check", judge=lambda *_: verdict)


def evaluate_alone(check: BaseCheck, built_in: BuiltIn, cursor: Any, staging_table: str) -> CheckResult:
    """A built-in check over any table, through the caller's cursor."""
    everything = f"SELECT * FROM {staging_table}"
    cursor.execute(f"{everything} LIMIT 0")
    relation, now = relation_of(everything, columns_of(cursor.description)), datetime.now(UTC).replace(tzinfo=None)
    rule = built_in(relation, _run_clock.get(Clock(now, now)))
    # A batch only ever writes its table as text.
    sql, keys = Batch(cast(Table, staging_table), relation, [rule]).profile({"rows": "COUNT(*)"}, {})
    cursor.execute(sql)
    profile = dict(zip(keys, cursor.fetchone(), strict=True))
    verdict = rule.judge(profile.get("rule 0"), Tally(profile["rows"], profile["rows"]))
    status = CheckStatus.FAILED if verdict.failed_count else CheckStatus.PASSED
    return CheckResult(check.name, status, verdict.details["message"], verdict.details["details"])


def _rule(name: str, kind: str, *columns: str, **how: Any) -> Rule:
    return Rule(name, kind, "abort", "stop", columns, **how)


def _call(check: BaseCheck, run: RunContext, clock: Clock, table: str) -> Verdict:
    token = _run_clock.set(clock)
    try:
        with translated_errors(), run.session.user_cursor() as cursor:
            result = check.validate(cursor, table)
        if not isinstance(result, CheckResult):
            raise ContractError(f"validate returned a {type(result).__name__}, not a CheckResult")
        return _verdict_of(result)
    except TransientError:
        # A broken connection says nothing of the data, and a retry may pass.
        raise
    except Exception as error:
        log.warning("The check %s raised %s.", check.name, type(error).__name__, exc_info=not run.journal.private)
        message = f"The check raised {type(error).__name__}" + ("." if run.journal.private else f": {error}")
        return _verdict_of(CheckResult(check.name, CheckStatus.FAILED, message))
    finally:
        _run_clock.reset(token)


def _verdict_of(result: CheckResult) -> Verdict:
    status = CheckStatus(result.status)
    verdict = Verdict(int(status is not CheckStatus.PASSED), status.value, advisory=status is CheckStatus.WARNING)
    return _with_report(verdict, result.check_name, result.message, result.details or {})


def _with_report(verdict: Verdict, name: str, message: str, details: Mapping[str, Any]) -> Verdict:
    plain = {}
    for key, value in details.items():
        text = to_json(value, bytes_mode="hex", inf_nan_mode="strings", fallback=str).decode()
        plain[str(key)] = json.loads(text) if len(text) <= MAX_DETAIL_LENGTH else f"{text[:MAX_DETAIL_LENGTH]}..."
    report = {"check": str(name), "message": str(message)[:MAX_DETAIL_LENGTH], "details": plain}
    return replace(verdict, details=report)


def row_count(label: str, least: int | None, most: int | None, *_: object) -> Rule:
    bounds = {"at least": least, "at most": most}
    expected = " and ".join(f"{words} {bound}" for words, bound in bounds.items() if bound is not None)

    def judge(value: Any, tally: Tally) -> Verdict:
        verdict = rules.row_count(least, most)(value, tally)
        details = {"row_count": verdict.observed, "min": least, "max": most}
        return _with_report(verdict, label, f"The row count is {verdict.observed}, and should be {expected}.", details)

    return _rule(label, "row_count", judge=judge)


def nulls(label: str, column: str, limit: float, relation: Relation, _: Clock) -> Rule:
    name = relation.resolve(column, label)

    def judge(value: Any, tally: Tally) -> Verdict:
        verdict, nulls = rules.null_ratio(limit)(value, tally), int(value or 0)
        details = {"column": column, "null_fraction": verdict.observed, "max_fraction": limit}
        message = f"{name} is NULL in {nulls} of {tally.judged} rows, and may be in {100 * limit:g}%."
        return _with_report(verdict, label, message, details | {"total": tally.judged, "nulls": nulls})

    return _rule(label, "max_null_ratio", name, broken=rules.not_null(name, name, "stop").broken, judge=judge)


def uniqueness(label: str, columns: list[str], relation: Relation, _: Clock) -> Rule:
    key = tuple(dict.fromkeys(relation.resolve_all(columns, label)))

    def judge(value: Any, _: Tally) -> Verdict:
        count = int(value)
        message = f"Keys of ({', '.join(key)}) that occur more than once: {count}."
        return _with_report(Verdict(count, count), label, message, {"columns": columns, "duplicate_keys": count})

    return _rule(label, "unique_key", *key, repeated=key, judge=judge)


def freshness(label: str, column: str, limit: float, zone: str, relation: Relation, clock: Clock) -> Rule:
    name = relation.resolve(column, label)
    measure = rules.age_seconds(name, relation.type_of(name), zone, *clock)

    def judge(seconds: Any, tally: Tally) -> Verdict:
        verdict, as_of = rules.freshness(limit)(seconds, tally), clock.as_of.replace(microsecond=0, tzinfo=UTC)
        if seconds is None:
            newest, message = None, f"{name} has only NULLs or future values." if tally.judged else "There are no rows."
        else:
            newest = str(as_of - timedelta(seconds=int(seconds)))
            message = f"The newest {name} is {verdict.observed} hours old at {as_of}, and may be {limit:g}."
        details = {"column": column, "max_value": newest, "age_hours": verdict.observed, "max_age_hours": limit}
        return _with_report(verdict, label, message, details)

    return _rule(label, "freshness", name, measure=measure, judge=judge)


def accepted_values(label: str, column: str, values: list[object], relation: Relation, _: Clock) -> Rule:
    name = relation.resolve(column, label)
    type_ = relation.type_of(name)
    # With a NULL in its list, NOT IN is never true.
    broken = rules.unlisted(name, type_, [value for value in values if value is not None])
    # The two extremes cost the same however many values offend, which a list of them would not.
    example = f"IFF({broken}, LEFT({as_text(quote(name), type_)}, 100), NULL)"
    measure = f"TO_JSON(ARRAY_CONSTRUCT_COMPACT(COALESCE(COUNT_IF({broken}), 0), MIN({example}), MAX({example})))"

    def judge(value: Any, _: Tally) -> Verdict:
        count, *extremes = json.loads(value)
        examples = list(dict.fromkeys(extremes))
        message = f"Rows whose {name} is not an accepted value: {count}"
        message += f", such as {' and '.join(map(repr, examples))}." if examples else "."
        details = {"column": column, "unexpected_count": count, "unexpected_values": examples}
        return _with_report(Verdict(count, count), label, message, details | {"allowed_values": values})

    return _rule(label, "accepted_values", name, measure=measure, judge=judge)


def custom_sql(label: str, sql: str, *_: object) -> Rule:
    def judge(value: Any, _: Tally) -> Verdict:
        if isinstance(value, StatementError):
            return _with_report(Verdict(1), label, f"Snowflake refused the query: {value}", {"sql": sql})
        found = int(value)
        details = {"sql": sql, "violating_row_count": found}
        return _with_report(Verdict(found, found), label, f"Rows that the query found: {found}.", details)

    return _rule(label, "sql", query=check_query(sql), judges_refusal=True, judge=judge)
