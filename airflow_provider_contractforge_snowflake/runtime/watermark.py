"""Reads each source row once across runs.

A run reads from the stored watermark on, and not past it, because a row can arrive late with that very value. To tell
such a row from those that were loaded, each run lists a hash of every row that the next one will read again.

    run  the source holds       it reads  it loads  the watermark  it lists
    1    a@10 b@20              a b       a b       20             b
    2    a@10 b@20 c@20         b c       c         20             c, beside b
    3    a@10 b@20 c@20 d@30    b c d     d         30             d alone

With a lookback of 15, run 3 would leave the floor at 15, so b, c and d would all stay listed and be read again.
A merge also lists the keys that it reads again, which tells a row that was changed back from one that stayed.
"""

from __future__ import annotations

import json
from dataclasses import replace
from datetime import timedelta

from ..context import RunContext
from ..errors import ContractError, QualityError, StateError
from ..evidence import EvidenceRows, to_json
from ..sql import watermarks
from ..sql.batch import Batch, Profile
from ..sql.conditions import TRUE, any_of
from ..sql.preparation import skip_rows
from ..sql.quoting import quote, quote_all
from ..sql.relation import BOOLEAN, INTEGER, SKIP, TEXT, Relation
from ..sql.types import TIMESTAMPS, Column, row_hash
from ..state import WatermarkState
from ..state.fingerprints import hash_inputs
from ..state.watermarks import list_hashes, listed_hashes
from .intervals import find_start

SEEN = "seen"


class WatermarkRead:
    """One run's reading from a watermark. Nothing in it changes once it is made."""

    def __init__(self, run: RunContext, relation: Relation) -> None:
        settings, traits = run.contract.watermark, run.contract.mode.traits
        assert settings
        self._run, self._settings, self._relation = run, settings, relation
        self.names = relation.resolve_all(settings.columns, "The watermark")
        self.columns = [watermarks.require_ordered(Column(name, relation.type_of(name))) for name in self.names]
        self._keys = relation.resolve_all(run.contract.merge_keys if traits.merges else (), "merge_keys")
        stored, self.feed, self.from_peer = find_start(run, self.columns)
        self.start = stored and self._retyped(stored)
        if self.start is None and (given := settings.initial or settings.override) is not None:
            self.start = WatermarkState(columns=self.names, values=self._parse(given))
        start = self.start
        # An overwritten window is read whole, and an override asks for rows again.
        self._selects = not traits.replaces and settings.override is None
        self._listed = bool(start and start.floor and self._hashes_still_match(start))
        self._hashed = start.hashed if start and self._listed else self._identifying_columns()
        # With no usable hashes, a keyed mode just reads the rows at the watermark again. An append cannot, so it
        # takes them to be loaded, and lists them now.
        can_read_again = traits.keyed and bool(start and start.floor)
        self._assumes_loaded = bool(start) and self._selects and not self._listed and not can_read_again

    @property
    def may_bring_older_rows(self) -> bool:
        return bool(self._settings.lookback) or self._settings.override is not None or self._run.is_backfill

    def _parse(self, given: str) -> list[str]:
        texts = [given]
        if len(self.columns) > 1:
            try:
                texts = [str(value) for value in json.loads(given)]
            except (ValueError, TypeError):
                raise ContractError("Give a value for several watermark columns as a JSON list in text.") from None
        return self._canonical(texts)

    def _canonical(self, texts: list[str]) -> list[str]:
        return [watermarks.canonical(text, column.type) for text, column in zip(texts, self.columns, strict=False)]

    def _retyped(self, stored: WatermarkState) -> WatermarkState:
        """The watermark under today's types, should a DATE have become a timestamp, say."""
        return stored.but(values=self._canonical(stored.values), floor=stored.floor and self._canonical(stored.floor))

    def _identifying_columns(self) -> list[str]:
        relation, contract = self._relation, self._run.contract
        key = relation.resolve_all(contract.quality_rules.unique_key, "quality_rules.unique_key")
        if key and contract.mode.traits.appends and not relation.volatile & set(key):
            return list(dict.fromkeys([*key, *self.names]))
        return [name for name in relation.names if name not in relation.volatile] or relation.names

    def _hashes_still_match(self, stored: WatermarkState) -> bool:
        return (
            set(stored.hashed) <= set(self._relation.names)
            # A merge must see a change in a column that was added since.
            and not (self._keys and set(self._identifying_columns()) - set(stored.hashed))
            and self._run.progress.still_computes(stored.outputs)
            and stored.hash_inputs == hash_inputs(self._run.contract, self._relation, stored.hashed)
        )

    def _floor(self, watermark: WatermarkState) -> list[str]:
        """The lowest value that a run from this watermark reads. A longer lookback never reaches below the list."""
        if not self._settings.lookback:
            return watermark.values
        type_ = self.columns[0].type
        lowest = watermarks.moved_back(watermark.values[0], type_, self._settings.lookback)
        if watermark.floor and watermarks.at_least(watermark.floor[0], lowest, type_):
            return watermark.floor
        return [lowest]

    @property
    def _hash(self) -> str:
        values = {name: f"IFF({flag}, NULL, {quote(name)})" for name, flag in self._clock_flags.items()}
        return row_hash([(values.get(name, quote(name)), self._relation.type_of(name)) for name in self._hashed])

    @property
    def _key_hash(self) -> str:
        return row_hash([("'key'", TEXT), *((quote(name), self._relation.type_of(name)) for name in self._keys)])

    @property
    def _clock_flags(self) -> dict[str, str]:
        """A view may hide a load time. Such a column gives itself away by holding the time of the very statement."""
        types = {name: self._relation.type_of(name) for name in self._hashed}
        times = [name for name, type_ in types.items() if type_.family in TIMESTAMPS and (type_.scale or 0) >= 3]
        return {name: f"__CF_CLOCK_{index}" for index, name in enumerate(times) if name not in self.names}

    @property
    def _null(self) -> str:
        return any_of(f"{quote(name)} IS NULL" for name in self.names)

    def select(self, relation: Relation) -> Relation:
        """Keep the rows from the floor on, and skip those that were read before. NULLs stay, to be refused."""
        start, override = self.start, self._settings.override
        clocks = {flag: watermarks.is_now(name, relation.type_of(name)) for name, flag in self._clock_flags.items()}
        relation = relation.extend({flag: (sql, BOOLEAN) for flag, sql in clocks.items()})
        if override is not None and not self._run.contract.mode.traits.replaces:
            return relation.where(f"{watermarks.beyond(self.columns, self._parse(override))} OR {self._null}")
        if not start or not self._selects:
            return relation
        new = watermarks.beyond(self.columns, start.values)
        from_floor = watermarks.beyond(self.columns, self._floor(start), or_equal=True)
        relation = relation.where(f"{from_floor} OR {self._null}")
        if self.from_peer and self.columns[0].type.family in TIMESTAMPS:
            next_value = watermarks.moved_back(start.values[0], self.columns[0].type, timedelta(microseconds=-1))
            new = watermarks.beyond(self.columns, [next_value], or_equal=True)
        if self._assumes_loaded:
            return skip_rows(relation, f"NOT ({new})", SEEN)
        if not self._listed:
            return relation
        marked = self._skip_listed(relation, start, new)
        return replace(marked, types={k: v for k, v in marked.types.items() if k in relation.types or k == SKIP})

    def _skip_listed(self, relation: Relation, start: WatermarkState, new: str) -> Relation:
        def looked_up(rows: Relation, hashed: str, name: str, aggregate: str) -> Relation:
            listed = listed_hashes(self._run.stored, start)
            grouped = f"SELECT ROW_HASH AS __CF_LISTED, {aggregate} AS {name} FROM ({listed}) GROUP BY 1"
            return rows.extend(
                {name: (name, INTEGER)}, tail=f"AS R LEFT JOIN ({grouped}) AS L ON {hashed} = __CF_LISTED"
            )

        by_key = self._keys and len(start.commits) > 1
        hashes = {"__CF_HASH": self._hash} | ({"__CF_KEY": self._key_hash} if by_key else {})
        rows = relation.extend({name: (f"IFF({new}, NULL, {sql})", TEXT) for name, sql in hashes.items()})
        if by_key:
            rows = looked_up(rows, "__CF_HASH", "__CF_ROW_READ", "MAX(COMMIT_NUMBER)")
            rows = looked_up(rows, "__CF_KEY", "__CF_KEY_READ", "MAX(COMMIT_NUMBER)")
            # A key's row went from x to y and back to x. Its hash is listed, but the key was read again after that.
            alone = f"COUNT(*) OVER (PARTITION BY {quote_all(self._keys)}) = 1"
            changed_back = f"COALESCE(__CF_KEY_READ > __CF_ROW_READ, FALSE) AND {alone}"
            return skip_rows(rows, f"__CF_ROW_READ IS NOT NULL AND NOT ({changed_back})", SEEN)
        # An append keeps identical rows, so of three such rows with two listed, one is new.
        copy = f"ROW_NUMBER() OVER (PARTITION BY {quote(self.names[0])}, __CF_HASH ORDER BY __CF_HASH)"
        rows = looked_up(rows, "__CF_HASH", "__CF_COUNT", "COUNT(*)")
        return skip_rows(rows, f"{'1' if self._run.contract.mode.keyed else copy} <= __CF_COUNT", SEEN)

    def drop_seen(self, relation: Relation, *, compares: bool) -> Relation:
        """Once rows read before have taken part in deduplication, they need not be staged.

        :param compares: The mode writes only the rows whose compared columns differ.
        """
        if self._assumes_loaded or SKIP not in relation.types:
            return relation
        if self._keys and compares and self._settings.lookback:
            # A version that changed nothing left the target's watermark column behind, so the target cannot judge.
            value = quote(self.names[0])
            newest = f"MAX(IFF({SKIP} = '{SEEN}', {value}, NULL)) OVER (PARTITION BY {quote_all(self._keys)})"
            relation = skip_rows(relation, f"{value} < {newest}", "duplicate")
        return relation.where(f"{SKIP} IS DISTINCT FROM '{SEEN}'")

    def questions(self, batch: Batch) -> tuple[dict[str, str], dict[str, str]]:
        """The aggregates and queries that the profile must answer."""
        new = watermarks.beyond(self.columns, self.start.values) if self.start else TRUE
        aggregates, queries = {"watermark nulls": f"COUNT_IF({self._null})"}, {}
        if len(self.columns) == 1:
            highest = f"MAX(IFF({new}, {quote(self.names[0])}, NULL))"
            aggregates["watermark 0"] = watermarks.stored_text(highest, self.columns[0].type)
        else:
            order = ", ".join(f"{quote(name)} DESC NULLS LAST" for name in self.names)
            for index, column in enumerate(self.columns):
                value = watermarks.stored_text(quote(column.name), column.type)
                queries[f"watermark {index}"] = (
                    f"SELECT {value} FROM {batch.table} WHERE {new} ORDER BY {order} LIMIT 1"
                )
        if self._assumes_loaded and self.start and self.start.floor:
            queries["watermark listed"] = f"SELECT COUNT(*) FROM ({listed_hashes(self._run.stored, self.start)})"
        return aggregates, queries

    def reached(self, profile: Profile) -> WatermarkState | None:
        """The watermark after this batch. Raises if a row of it could be lost or doubled."""
        answers, run = profile.answers, self._run
        if answers["watermark nulls"]:
            raise QualityError(
                f"{answers['watermark nulls']} rows have NULL in the watermark ({', '.join(self.names)}), so no run "
                "could tell whether they were loaded. Fill it with derive, or leave them out with filter_expression."
            )
        if "watermark listed" in answers and (answers["seen"] or 0) > answers["watermark listed"]:
            raise StateError(
                "Rows arrived late at the watermark while the source's columns or the contract's transforms changed, "
                "so they cannot be told from loaded ones. Run once with the earlier contract, then with this one."
            )
        values = [answers[f"watermark {index}"] for index in range(len(self.names))]
        if values[0] is None and not self.start:
            return None
        start = self.start or WatermarkState(columns=self.names, values=[])
        reached = start if values[0] is None else start.but(values=[str(value) for value in values])
        floor, type_, lookback = self._floor(reached), self.columns[0].type, self._settings.lookback
        commits = [
            (commit, value)
            for commit, value in (start.commits if self._listed else ())
            if (watermarks.at_least(value, floor[0], type_) if lookback else reached.values == start.values)
        ]
        if answers["staged"]:
            commits.append((run.stored.next_commit, reached.values[0]))
        return reached.but(
            columns=self.names,
            floor=floor,
            commits=commits,
            hashed=self._hashed,
            hash_inputs=hash_inputs(run.contract, self._relation, self._hashed),
            outputs=start.outputs if self._listed and set(start.outputs) <= set(run.feed.outputs) else run.feed.outputs,
        )

    def list_rows(self, rows: EvidenceRows, batch: Batch, reached: WatermarkState) -> None:
        """List the rows that the next run will read again."""
        if reached.floor and not self._run.contract.mode.traits.replaces:
            source = f"{batch.table} WHERE {watermarks.beyond(self.columns, reached.floor, or_equal=True)}"
            list_hashes(self._run.stored, rows, self._hash, source)
            if self._keys and len(reached.commits) > 1:
                list_hashes(self._run.stored, rows, self._key_hash, source)


def shown(watermark: WatermarkState | None) -> str | None:
    """For people and other tools: a lone value as bare text, less the zeros that say nothing."""
    if not watermark:
        return None
    values = [text.replace(".000000000", "", 1) if text[19:29] == ".000000000" else text for text in watermark.values]
    return values[0] if len(values) == 1 else to_json(values)
