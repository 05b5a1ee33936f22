"""Holds a contract against the capability table. Nothing here connects."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from ..contracts import Contract, Environment
from ..contracts.faults import FieldPath, dotted, nearest
from ..environments.placement import evidence_schema
from ..errors import ContractError
from .capability import REVIEW, SUPPORTED, UNSUPPORTED, WARNING, Capability, set_fields
from .plan import Finding, Plan, PlanStep, Status
from .rules import CAPABILITY_REFUSED, CAPABILITY_UNAVAILABLE, FIELD_UNSUPPORTED, NOTHING_TO_REVIEW, TABLE
from .subtargets import SUBTARGETS, choose_subtarget

_REVIEW_CODES = {row.code for row in TABLE if row.status is REVIEW}
_NAMES = {row.code for row in TABLE} | {name.upper() for name in SUBTARGETS}
_AVAILABLE = _NAMES - {row.code for row in TABLE if row.status is UNSUPPORTED} - {"SNOWFLAKE_SNOWPARK"}


def plan_contract(contract: Contract, environment: Environment) -> Plan:
    """Say whether a contract can run in an environment, and what its author should know."""
    subtarget = choose_subtarget(contract)
    findings, used = _apply_table(contract, environment)
    findings += _environment_capabilities(environment, used | {subtarget.upper(), contract.mode.upper()})
    findings = _apply_reviews(contract, findings)
    status = max((finding.status for finding in findings), key=list(Status).index, default=SUPPORTED)
    return Plan(
        status=status,
        subtarget=subtarget,
        warnings=tuple(finding for finding in findings if finding.status is not UNSUPPORTED),
        blockers=tuple(finding for finding in findings if finding.status is UNSUPPORTED),
        plan=() if status is UNSUPPORTED else tuple(_steps(contract, environment)),
        contract=str(contract.origin or f"The contract for {contract.target.name}"),
    )


def _ours(path: FieldPath) -> bool:
    """Whether a field is outside other adapters' blocks."""
    if path[0] == "extensions":
        return path[1] == "snowflake"
    return path[:2] != ("environment", "parameters") or path[2] == "snowflake"


def _apply_table(contract: Contract, environment: Environment) -> tuple[list[Finding], set[str]]:
    """The findings, and the codes of the rows that the contract uses."""
    paths = list(filter(_ours, [*set_fields(contract), *set_fields(environment, ("environment",))]))
    findings: list[Finding] = []
    used: set[str] = set()
    claimed: set[FieldPath] = set()
    in_force = {number: row for number, row in enumerate(TABLE) if row.when(contract)}
    claims_by_row: dict[int, dict[FieldPath, FieldPath]] = defaultdict(dict)
    for path in paths:
        for number, start in _claims_on(path):
            claims_by_row[number][path] = start
    for number, row in in_force.items():
        if row.find:
            # Another row reports SQL that is too broken to inspect.
            with suppress(ContractError):
                findings += [row.finding(*hit) for hit in row.find(contract, environment)]
        elif not row.leftover and (claims := claims_by_row.get(number)):
            claimed |= claims.keys()
            used.add(row.code)
            findings += [] if row.status is SUPPORTED else [row.finding(next(iter(claims.values())))]
    leftover_rows = [row for row in in_force.values() if row.leftover]
    blocked = tuple(f"{finding.field}." for finding in findings if finding.status is UNSUPPORTED)
    unclaimed = [path for path in paths if path not in claimed and not f"{dotted(path)}.".startswith(blocked)]
    findings += [_leftover(path, leftover_rows) for path in unclaimed]
    return list(dict.fromkeys(findings)), used | {finding.code for finding in findings}


@lru_cache(maxsize=4096)
def _claims_on(path: FieldPath) -> list[tuple[int, FieldPath]]:
    """The rows that claim a field, by their place in the table. A project's contracts set much the same fields."""
    return [(number, start) for number, row in enumerate(TABLE) if (start := row.claim(path))]


def _leftover(path: FieldPath, rows: list[Capability]) -> Finding:
    for row in rows:
        if start := row.claim(path):
            return row.finding(start)
    siblings = {pattern[-1] for row in TABLE for pattern in row.patterns if pattern[:-1] == path[:-1]}
    return FIELD_UNSUPPORTED.finding(path, "" if path[-1] in siblings else _hint(path[-1], siblings))


def _hint(word: object, valid: set[str]) -> str:
    found = nearest(word, valid - {word})
    return f"Did you mean {found!r}?" if found else ""


def _environment_capabilities(environment: Environment, used: set[str]) -> Iterator[Finding]:
    for demand in ("require", "forbid", "prefer"):
        row = CAPABILITY_UNAVAILABLE if demand == "prefer" else CAPABILITY_REFUSED
        field = f"environment.capabilities.{demand}"
        for name in map(str.upper, getattr(environment.capabilities, demand)):
            if name not in _NAMES:
                yield row.finding(field, f"{name} is not a known capability. {_hint(name, _NAMES)}".strip())
            elif demand == "forbid" and name in used:
                yield row.finding(field, f"The contract uses {name}.")
            elif demand != "forbid" and name not in _AVAILABLE:
                yield row.finding(field, f"{name} is not available.")


def _apply_reviews(contract: Contract, findings: list[Finding]) -> list[Finding]:
    reviewed = contract.snowflake.reviewed
    awaited = {finding.code for finding in findings if finding.status is REVIEW}
    # Only a run can tell whether these apply.
    awaited |= {"TYPE_WIDENING", "SENSITIVE_WATERMARK", "REDACTED_STREAM_ROWS"}
    accepted = [
        replace(finding, status=WARNING) if finding.status is REVIEW and finding.code in reviewed else finding
        for finding in findings
    ]
    return accepted + [
        NOTHING_TO_REVIEW.finding(
            NOTHING_TO_REVIEW.fields, f"{code}: {'' if code in _REVIEW_CODES else _hint(code, _REVIEW_CODES)}".strip()
        )
        for code in reviewed
        if code not in awaited
    ]


def _steps(contract: Contract, environment: Environment) -> Iterator[PlanStep]:
    mark, latency = contract.watermark, contract.execution.latency_target
    since = f", from the watermark on {', '.join(mark.columns)}" if mark else ""
    yield PlanStep("read_source", f"Read the {contract.source.kind} source once{since}.")
    if contract.effective_shape:
        yield PlanStep("shape", "Turn nested values into columns and rows.")
    declared = [name for name in ("select_columns", "column_mapping", "filter_expression") if getattr(contract, name)]
    if declared := declared + [name for name, value in contract.transform if value and name != "shape"]:
        yield PlanStep("transform", f"Apply {', '.join(declared)}.")
    if contract.quality_rules.configured:
        yield PlanStep("quality", f"Check the batch; on a failed rule: {contract.on_quality_fail}.")
    within = f" (latency target: {latency})" if latency else ""
    yield PlanStep("write_target", f"Write {contract.target.name} in mode {contract.mode}{within}.")
    yield PlanStep("record_evidence", f"Record the run in {'.'.join(evidence_schema(environment))}.")
