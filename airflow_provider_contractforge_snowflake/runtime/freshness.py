"""Freshness across runs: an incremental source is as fresh as the newest value that any run has read from it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from ..context import RunContext
from ..contracts.quality import FreshnessRule
from ..sql.quoting import Names
from ..sql.rules import Rule, Tally, Verdict, age_seconds, freshness_rule
from ..sql.types import TIMESTAMPS, Column
from ..state import Feed


def freshness_reference(run: RunContext, now: datetime) -> datetime:
    """Data is fresh or stale at the end of the run's interval, so that a backfill can pass."""
    end = run.options.slice.end if run.options.slice else run.moment("data_interval_end")
    return min(now, end) if end else now


def _declared(run: RunContext) -> dict[str, FreshnessRule]:
    """The rules that earlier runs bear on. A backfill must show that its own interval was fresh."""
    if not run.contract.incremental or run.options.replay_quarantine or run.is_backfill:
        return {}
    return {name: rule for name, rule in run.contract.quality_rules.custom.items() if isinstance(rule, FreshnessRule)}


def _key(declared: FreshnessRule) -> str:
    return f"{declared.column} in {declared.timezone}"


def with_earlier_runs(
    run: RunContext, rule: Rule, existing: Sequence[Column] | None, now: datetime, as_of: datetime
) -> Rule:
    """The rule, counting the newest value that the feed remembers or, failing that, the target's."""
    declared = _declared(run).get(rule.name) if rule.kind == "freshness" else None
    if declared is None:
        return rule
    known, reference = run.feed.newest.get(_key(declared)), as_of.replace(microsecond=0)
    ages = [int((reference - datetime.fromisoformat(known)).total_seconds())] if known else []

    def judge(seconds: Any, tally: Tally) -> Verdict:
        age = min(ages if seconds is None else [*ages, int(seconds)], default=None)
        newest = {} if age is None else {"newest": (reference - timedelta(seconds=age)).isoformat()}
        return replace(rule.judge(age, tally), details=newest)

    times = {column.name: column.type for column in existing or () if column.type.family in ("DATE", *TIMESTAMPS)}
    if not known and rule.measure and (name := Names(times).counterpart(rule.columns[0])):
        held = age_seconds(name, times[name], declared.timezone, now, as_of)
        return replace(rule, judge=judge, measure=f"COALESCE({rule.measure}, (SELECT {held} FROM {run.target}))")
    return replace(rule, judge=judge)


def rules_without_batch(run: RunContext) -> Iterator[Rule]:
    """The rules that what the feed remembers can settle, for a run that found nothing to read."""
    now = run.now()
    for name, declared in _declared(run).items():
        if _key(declared) in run.feed.newest:
            rule = freshness_rule(name, declared, run.contract.on_quality_fail, declared.column)
            yield with_earlier_runs(run, rule, None, now, freshness_reference(run, now))


def remember_newest(run: RunContext, feed: Feed, results: Sequence[Mapping[str, Any]]) -> Feed:
    """The result of a rule on a masked or PII column has no value, so none is stored."""
    declared = _declared(run)
    found = {_key(declared[one["rule_name"]]): one["newest"] for one in results if "newest" in one}
    return feed.but(newest=found) if declared else feed
