"""Where a run starts: the stored state, checked against the contract and the table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..contracts import Contract, Mode
from ..errors import ProgressError
from ..sql import fragments
from ..sql.selection import INTERVAL_PARAMETERS
from . import format_1
from .feeds import Match, find_feed, same_rows
from .fingerprints import digest, outputs_of
from .models import Feed, Loading, RunReceipt, Selection, TableState, TargetState
from .store import PastRun, StoredTarget

FULL_REFRESH, ADOPT, RESET = "run --full-refresh", "state adopt", "state reset"
REFRESHING = {FULL_REFRESH: "replace the table's rows from the source"}
ADOPTING = {ADOPT: "keep the rows that it has, and go on from them"}


@dataclass(frozen=True)
class Progress:
    """One contract's view of a stored target.

    :param name: The name of its feed.
    :param selection: The rows that it picks now.
    :param command: Gives the whole command line for an action on this contract.
    :param refusal_of_refresh: Gives the error with which a full refresh would end, if there is one.
    :param replays: It reads its quarantined rows, which leaves its progress as it is.
    :param refreshes: It replaces the table's rows and its progress.
    :param span: The interval that it adds without a watermark.
    """

    stored: StoredTarget
    contract: Contract
    name: str | None
    selection: Selection
    parameters: Mapping[str, object]
    command: Callable[[str], str]
    refusal_of_refresh: Callable[[], Exception | None]
    replays: bool = False
    refreshes: bool = False
    span: tuple[str, str] | None = None

    def stop(self, problem: str, repairs: Mapping[str, str], advice: str = "") -> ProgressError:
        """`repairs` says of each action what it would do. A full refresh that would be refused is left out."""
        if self.refusal_of_refresh():
            repairs = {action: effect for action, effect in repairs.items() if action != FULL_REFRESH}
        lines = "".join(f"\n  To {effect}:\n    {self.command(action)}" for action, effect in repairs.items())
        error = ProgressError(f"{problem} Nothing was written. {advice}".rstrip() + lines)
        error.repairs = [self.command(action) for action in repairs]
        return error

    @cached_property
    def starts_over(self) -> bool:
        """Whether there is no table, or a new and empty one."""
        stored, table = self.stored, self.stored.table
        # A first run makes the guard before the table, and may have died before its commit.
        never_committed = stored.has_guard and not stored.commit
        return table is None or (table.rows == 0 and (self.replaced or never_committed))

    @property
    def replaced(self) -> bool:
        """Whether another table has the name of the one that was written."""
        written, table = self.stored.state.table, self.stored.table
        return bool(written and table and written.created != table.created)

    @property
    def emptied(self) -> bool:
        written, table = self.stored.state.table, self.stored.table
        return bool(written and table and written.has_rows and table.rows == 0)

    @property
    def table_has_rows(self) -> bool:
        return self.stored.table is not None and self.stored.table.rows != 0

    @cached_property
    def state(self) -> TargetState:
        """The stored state, as far as it holds for the table that is there now."""
        state = self.stored.state
        if self.starts_over:
            return state.started_over(self.stored.next_commit)
        keys = TableState.of("", self.contract, has_rows=True).keys
        if self.replaced or (state.table and state.table.keys != keys):
            state = state.with_unchecked_quarantine()
        if self.replaced or self.emptied:
            return state.having_lost_rows("replaced" if self.replaced else "emptied")
        return state.with_unchecked_events() if self.stored.edited else state

    @property
    def stored_mode(self) -> Mode | None:
        """The mode that wrote the rows which are in the table now, if that is known."""
        written = self.state.table
        if not self.table_has_rows:
            return None
        if written and written.mode:
            return Mode(written.mode)
        return Mode.HISTORICAL if self.stored.state.events else None

    def name_of(self, feed: Feed) -> str:
        """What picks this feed alone. Those of one contract's parameter values share a name, and go by their ids."""
        others = [other for other in (*self.state.feeds, self.own_feed) if other.id != feed.id]
        return feed.name if feed.name and all(other.name != feed.name for other in others) else feed.id

    def as_found(self, created: str) -> TableState:
        """What is known of the table that is there now."""
        known = None if self.replaced else self.state.table
        return (known or TableState(created=created)).but(has_rows=self.table_has_rows)

    @property
    def replays_unchecked_rows(self) -> bool:
        """Whether an append's replay must look for its rows in the table. A plain append repeats rows by design."""
        return (
            self.replays
            and self.contract.mode.traits.appends
            and self._keeps_progress
            and self.state.unchecked_until > 0
        )

    @cached_property
    def outputs(self) -> list[str]:
        return outputs_of(self.contract)

    @cached_property
    def _format_1(self) -> tuple[Selection, list[str]]:
        return format_1.fingerprints(self.contract, self.parameters)

    def still_computes(self, outputs: list[str]) -> bool:
        """Whether the contract has at most gained columns since it had these outputs, in either format."""
        return set(outputs) <= set(self.outputs) or set(outputs) <= set(self._format_1[1])

    @property
    def _keeps_progress(self) -> bool:
        return self.contract.watermark is not None or self.contract.source.traits.has_ledger

    @cached_property
    def _match(self) -> Match | None:
        settings = self.contract.snowflake
        return find_feed(
            self.state.feeds,
            self.name,
            lambda version: self._format_1 if version == 1 else (self.selection, self.outputs),
            by_key=bool(settings.state_key),
            any_arguments=bool(settings.state_key) and settings.on_change == "continue",
        )

    @property
    def edited(self) -> bool:
        """Whether the contract picks other rows than those that its stored progress is of."""
        match = self._match
        has_progress = match and match.feed.incremental and (match.feed.has_rows or match.feed.watermark)
        return bool(match and match.edited and has_progress and self._depends_on_progress)

    @property
    def _depends_on_progress(self) -> bool:
        """An append that drops its watermark would add all its rows again."""
        return self._keeps_progress or self.contract.mode.traits.appends

    @property
    def is_first(self) -> bool:
        """Whether the contract keeps progress, and none is on record."""
        return self._keeps_progress and not (self._match and self._match.feed.incremental)

    @cached_property
    def own_feed(self) -> Feed:
        """The contract's feed, under its present name and selection, whether or not its progress still holds."""
        own = {"selection": self.selection, "outputs": self.outputs, "incremental": self._keeps_progress}
        if self._match is None:
            identity = digest([self.name, self.selection.text, self.selection.arguments, self.stored.next_commit])
            return Feed(id=identity, name=self.name, selection=self.selection).but(**own)
        feed = self._match.feed
        other_arguments = feed.selection.format > 1 and feed.selection.arguments != self.selection.arguments
        # A key may be the feed's id, which is no name.
        name = feed.name if self.name in (None, feed.id) else self.name
        return feed.but(name=name, varies=feed.varies or other_arguments, **own)

    @cached_property
    def feed(self) -> Feed:
        """The feed as this run continues it. Raises if that could give the wrong rows."""
        feed, table, settings = self.own_feed, self.stored.target.dotted, self.contract.snowflake
        if self.replays:
            return self._match.feed if self._match else feed.but(incremental=False)
        if self.refreshes:
            return feed.restarted(self.stored.next_commit)
        self._require_name()
        if self.edited and settings.on_change == "stop":
            raise self.stop(
                f"{feed.name or feed.id} now picks other rows than when it last loaded {table}.",
                REFRESHING | ADOPTING,
                "To go on from its progress after every edit, set extensions.snowflake.on_change: continue. If this is "
                "a second contract, name it with extensions.snowflake.state_key.",
            )
        if not self._keeps_progress:
            if self.span and (feed.lost == "emptied" or (feed.lost and not feed.has_rows)):
                feed = feed.giving_up(None, self.stored.next_commit)
            return feed.but(lost=None, watermark=None, first_commit=self.stored.next_commit)
        if feed.lost == "emptied" and not settings.emptied_by_others:
            raise self.stop(
                f"{table} has been emptied since this contract loaded it, so its progress is of rows that are gone.",
                {RESET: "load them all again"},
                "If that is how the table is used, set extensions.snowflake.emptied_by_others: true.",
            )
        if feed.lost == "replaced" and self.contract.mode.traits.appends:
            problem = f"{table} has been replaced, restored or overwritten since this contract loaded it."
            repairs = ADOPTING | REFRESHING
            if self.contract.source.traits.has_ledger:
                repairs[ADOPT] = "keep its rows, and add those of the staged files that it lacks"
            raise self.stop(f"{problem} Going on could lose or double rows.", repairs)
        return feed.restarted(self.stored.next_commit) if feed.lost == "replaced" else feed.but(lost=None)

    def _require_name(self) -> None:
        others = [feed for feed in self.state.feeds if feed.incremental]
        if self.name is None and self._match is None and self._depends_on_progress and others:
            # A plain append from other tables cannot be an edit that dropped its watermark.
            suspects = others if self._keeps_progress else [feed for feed in others if feed in self.predecessors]
            if suspects:
                raise self.stop(
                    f"{self.stored.target.dotted} has stored progress, and this contract has no name and picks other "
                    "rows or has other parameters. Is it an edit or a second contract?",
                    REFRESHING if self.predecessors else {},
                    f'Set extensions.snowflake.state_key: "{suspects[-1].name or suspects[-1].id}" with on_change: '
                    "continue goes on from that progress, and any new name starts its own.",
                )

    def _selection_like(self, feed: Feed) -> Selection:
        return self._format_1[0] if feed.selection.format == 1 else self.selection

    def picks_as(self, feed: Feed) -> bool:
        return same_rows(feed.selection, self._selection_like(feed))

    @cached_property
    def predecessors(self) -> list[Feed]:
        """The feeds that are most likely this contract's own from before an edit or a new name."""

        def alike(feed: Feed) -> bool:
            theirs, ours = feed.selection, self._selection_like(feed)
            if feed.incremental and theirs.arguments != ours.arguments:
                return False
            shares_a_table = not (theirs.tables and ours.tables) or not set(theirs.tables).isdisjoint(ours.tables)
            unclaimed = feed.name is None and not (feed.incremental and self._match)
            return same_rows(theirs, ours) or (unclaimed and shares_a_table)

        return [feed for feed in self.state.feeds if feed.id != self.own_feed.id and alike(feed)]

    @property
    def other_feeds(self) -> list[Feed]:
        """The other contracts whose rows are in the table."""
        others = [feed for feed in self.state.feeds if feed.id != self.own_feed.id and feed not in self.predecessors]
        return [feed for feed in others if feed.has_rows and feed.lost != "emptied"]

    @property
    def loaded_under_this_name(self) -> bool:
        """Whether runs have changed the table's rows, so that progress under a former name is out of date."""
        state = self.state
        changed = state.last_load is not None and state.last_change is not None
        return not self.replaced and (changed or any(feed.has_rows for feed in state.feeds))

    @property
    def shares_table(self) -> bool:
        """Whether the table has rows that this feed, with these parameter values, has not written."""
        return bool(self.other_feeds or self.own_feed.varies or self.state.unclaimed_rows)

    @cached_property
    def receipt(self) -> RunReceipt:
        reads = digest([self.selection.text, self.selection.tables, self.outputs])
        used = fragments.parameters_in(str(self.contract.to_mapping())) - INTERVAL_PARAMETERS
        values = {name: str(self.parameters.get(name)) for name in sorted(used)}
        inputs = digest([self.selection.text, self.selection.tables, values])
        loading = self.span and Loading(start=self.span[0], end=self.span[1], inputs=inputs)
        return RunReceipt(commit=self.stored.next_commit, contract=(self.name, reads), loading=loading)

    def _is_own(self, receipt: RunReceipt) -> bool:
        name, reads = self.receipt.contract
        return reads == receipt.contract[1] or bool(name and name == receipt.contract[0])

    def earlier_loads(self, *, standing: bool) -> list[dict[str, Any]]:
        """The metrics of the runs that have added rows of this run's interval.

        :param standing: Only those whose rows have not been given up.
        """
        own, given_up = self.receipt.loading, self.feed.given_up if standing else []
        return [
            result["metrics"]
            for result, receipt in self._on_this_table(self.stored.overlapping)
            if own and receipt and (theirs := receipt.loading) and theirs.inputs == own.inputs and self._is_own(receipt)
            if not any(start < theirs.end and theirs.start < end and receipt.commit < at for start, end, at in given_up)
        ]

    def earlier_result(self, run_id: str) -> dict[str, Any] | None:
        """The result with which this contract committed under this run id, if it did."""
        for result, receipt in self._on_this_table(self.stored.runs):
            if result["run_id"] == run_id and (receipt is None or self._is_own(receipt)):
                return result
        return None

    def run_with_same_key(self, run_id: str) -> str | None:
        """Another run that succeeded with this run's idempotency key."""
        others = (result["run_id"] for result, _ in self._on_this_table(self.stored.runs))
        return next((other for other in others if other != run_id), None)

    def _on_this_table(self, runs: Sequence[PastRun]) -> list[tuple[dict[str, Any], RunReceipt | None]]:
        state = self.state
        return [
            (result, receipt)
            for result, receipt in runs
            if (receipt.commit if receipt else state.format_1_commit) >= state.first_commit
            and not (receipt and state.is_undone(receipt.commit))
        ]
