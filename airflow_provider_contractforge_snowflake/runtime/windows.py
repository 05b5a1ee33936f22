"""A windowed contract as a series of child runs, one for each slice, each with a transaction of its own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any

from ..context import open_run
from ..contracts.execution import Catchup, Window, parse_moment
from ..contracts.watermark import parse_duration
from ..errors import ContractError, ContractForgeError
from ..request import Request, RunOptions, Slice

MAX_SLICES = 10_000
_SEVERITY = ("NOT_CONFIGURED", "SKIPPED", "PASSED", "WARNED", "QUARANTINED", "FAILED")


def run_windows(
    run: Request, block: Window | Catchup, child: Callable[[str, RunOptions], dict[str, Any]]
) -> dict[str, Any]:
    """A child's run id follows from the parent's, so a retry passes over the slices that have committed."""
    results: list[dict[str, Any]] = []
    errors: list[ContractForgeError] = []
    parts = slices_of(run, block)
    for part in parts:
        correlation = {**run.options.correlation, "parent_run_id": run.run_id}
        try:
            result = child(f"{run.run_id}:{part.label}", replace(run.options, slice=part, correlation=correlation))
        except ContractForgeError as error:
            errors.append(error)
            result = error.result or {}
        results.append({**result, "label": part.label})
        # Going on would move the watermark past the slice that failed.
        if errors and (block.stop_on_failure or part.catches_up):
            break
    summary = _summary(run, results)
    if errors:
        failed = ", ".join(result["label"] for result in results if result["status"] == "FAILED")
        message = f"{len(errors)} of {len(parts)} windows failed ({failed}); a retry resumes there. {errors[0]}"
        errors[0].reword(message)
        errors[0].result = {**summary, "status": "FAILED", "error_message": message}
        raise errors[0]
    return summary


def _moment(text: str) -> datetime:
    return parse_moment(text).replace(tzinfo=None)


def slices_of(run: Request, block: Window | Catchup) -> list[Slice]:
    watermark = run.contract.watermark
    column = block.column or (watermark.columns[0] if watermark and len(watermark.columns) == 1 else None)
    if column is None:
        raise ContractError("execution.catchup needs a column, or a watermark on one column.")
    if isinstance(block, Window) and block.windows:
        parts = [_slice(column, _moment(one.start), _moment(one.end), one.label) for one in block.windows]
        by_start = sorted(parts, key=lambda part: part.start)
        overlap = any(later.start < earlier.end for earlier, later in zip(by_start, by_start[1:], strict=False))  # noqa: RUF007
        if overlap or len({part.label for part in parts}) < len(parts):
            raise ContractError(
                f"{run.contract.locate('execution.window')}: windows must not overlap or share a label."
            )
        return parts
    assert block.end
    assert block.every
    start, end, step = _moment(block.start or _stored_start(run)), _moment(block.end), parse_duration(block.every)
    count = max(1, -((start - end) // step))
    if count > MAX_SLICES:
        raise ContractError(f"The run would have {count} windows, and the limit is {MAX_SLICES}: lengthen `every`.")
    parts = [_slice(column, start + step * index, min(end, start + step * (index + 1))) for index in range(count)]
    return [replace(part, catches_up=block.start is None) for part in parts]


def _slice(column: str, start: datetime, end: datetime, label: str | None = None) -> Slice:
    return Slice(column, start, max(start, end), label or f"{start.isoformat()}__{end.isoformat()}")


def _stored_start(run: Request) -> str:
    """The lowest value that a run from the stored watermark reads, so that late rows are found too."""
    watermark = run.contract.watermark
    stored = open_run(run).feed.watermark if watermark else None
    start = (stored and stored.lowest) or (watermark and (watermark.override or watermark.initial))
    if not start:
        raise ContractError("execution.catchup has no stored watermark to start from: set its start or initial_value.")
    try:
        return _moment(start).isoformat()
    except ValueError:
        raise ContractError("execution.catchup starts from the watermark, which is no time: set its start.") from None


def _summary(run: Request, results: list[dict[str, Any]]) -> dict[str, Any]:
    last, children = results[-1], [result["metrics"] for result in results]
    totals = [name for name in last["metrics"] if name.startswith("rows_") or name.endswith(("count", "_seconds"))]
    metrics = {**last["metrics"], **{name: sum(child.get(name, 0) for child in children) for name in totals}}
    metrics["quality_status"] = max((child["quality_status"] for child in children), key=_SEVERITY.index)
    metrics["query_ids"] = [child["write_query_id"] for child in children if child["write_query_id"]]
    statuses = {result["status"] for result in results}
    windows = [
        {name: result[name] for name in ("label", "run_id", "status")}
        | {"rows_written": result["metrics"]["rows_written"]}
        for result in results
    ]
    head = {name: last[name] for name in ("planning_status", "blockers", "target", "write_mode")}
    warnings = list({str(warning): warning for result in results for warning in result["warnings"]}.values())
    status = statuses.pop() if len(statuses) == 1 else "SUCCESS"
    return {
        "status": status,
        "run_id": run.run_id,
        **head,
        "warnings": warnings,
        "windows": windows,
        "metrics": metrics,
    }
