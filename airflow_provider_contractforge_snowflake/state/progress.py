"""Where a run starts: the stored state, checked against the contract and the table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..contracts import Contract
from ..errors import StateError
from . import format_1
from .feeds import Match, find_feed
from .fingerprints import digest, outputs_of
from .models import Feed, RunReceipt, Selection, TargetState
from .store import StoredTarget


@dataclass(frozen=True)
class Progress:
    """One contract's view of a stored target.

    :param name: The name of its feed.
    :param selection: The rows that it picks now.
    :param replays: It reads its quarantined rows, which leaves its progress as it is.
    """

    stored: StoredTarget
    contract: Contract
    name: str | None
    selection: Selection
    parameters: Mapping[str, object]
    replays: bool = False

    @cached_property
    def state(self) -> TargetState:
        """The stored state, or a fresh one if the table that it describes is gone."""
        state, table = self.stored.state, self.stored.table
        # A first run makes the guard before the table, and may have died before its commit.
        never_committed = self.stored.has_guard and not self.stored.commit
        replaced = table and state.table and table.created != state.table.created
        if table is None or (table.rows == 0 and (replaced or never_committed)):
            return state.started_over(self.stored.next_commit)
        return state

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

    @cached_property
    def feed(self) -> Feed:
        """The contract's feed as this run continues it. Raises if that could give the wrong rows."""
        own = {"selection": self.selection, "outputs": self.outputs, "incremental": self._keeps_progress}
        if self._match is None:
            self._require_name()
            identity = digest([self.name, self.selection.text, self.selection.arguments, self.stored.next_commit])
            return Feed(id=identity, name=self.name, selection=self.selection).but(**own)
        feed, edited = self._match
        if self.replays:
            return feed
        if edited and feed.incremental and self.contract.snowflake.on_change == "stop":
            raise StateError(
                f"{feed.name or feed.id} now picks other rows than when it last loaded {self.stored.target.dotted}. "
                "Set extensions.snowflake.on_change: continue to go on from its progress. If this is a second "
                "contract, name it with extensions.snowflake.state_key."
            )
        # A key may be the feed's id, which is no name.
        return feed.but(name=feed.name if self.name in (None, feed.id) else self.name, **own)

    def _require_name(self) -> None:
        others = [feed for feed in self.state.feeds if feed.incremental]
        if self.name is None and self._keeps_progress and others and not self.replays:
            raise StateError(
                f"{self.stored.target.dotted} has stored progress, and this contract has no name and picks other rows "
                "or has other parameters. Is it an edit or a second contract? Set extensions.snowflake.state_key: "
                f'"{others[-1].name or others[-1].id}" with on_change: continue goes on from that progress, '
                "and any new name starts its own."
            )

    @property
    def receipt(self) -> RunReceipt:
        reads = digest([self.selection.text, self.selection.tables, self.outputs])
        return RunReceipt(commit=self.stored.next_commit, contract=(self.name, reads))

    def earlier_result(self, run_id: str) -> dict[str, Any] | None:
        """The result with which this contract committed under this run id, if it did."""
        name, reads = self.receipt.contract
        for result, receipt in self._runs_on_this_table():
            own = receipt is None or reads == receipt.contract[1] or (name and name == receipt.contract[0])
            if result["run_id"] == run_id and own:
                return result
        return None

    def run_with_same_key(self, run_id: str) -> str | None:
        """Another run that succeeded with this run's idempotency key."""
        return next((result["run_id"] for result, _ in self._runs_on_this_table() if result["run_id"] != run_id), None)

    def _runs_on_this_table(self) -> list[tuple[dict[str, Any], RunReceipt | None]]:
        state = self.state
        return [
            (result, receipt)
            for result, receipt in self.stored.runs
            if (receipt.commit if receipt else state.format_1_commit) >= state.first_commit
            and not (receipt and state.is_undone(receipt.commit))
        ]
