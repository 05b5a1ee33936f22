"""Reads each source row once across runs.

A run reads from the stored watermark on, not past it, so that a row arriving late with that very value is found.
`cf_loaded_rows` holds a hash of each row read at the watermark or within the lookback, which tells late from loaded.
A merge also lists the keys that it reads there again, which tells a row that was changed back from one that stayed.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any

from ..contracts import Mode
from ..errors import ContractError, QualityError, StateError
from ..evidence import EvidenceRows, to_json
from ..sql import marks
from ..sql.batch import Batch
from ..sql.preparation import skip_rows
from ..sql.quoting import literal, quote, quote_all
from ..sql.relation import BOOLEAN, INTEGER, SKIP, TEXT, Relation, all_of, any_of
from ..sql.types import TIMESTAMPS, Column, row_hash
from .context import Run, digest
from .identity import own_entry
from .positions import Mark, Position

SEEN = "seen"


class Progress:
    """The watermark's part in one run, from the rows it selects to the state it leaves."""

    def __init__(self, run: Run, relation: Relation) -> None:
        settings = run.contract.watermark
        assert settings
        self._run, self._settings, self._relation = run, settings, relation
        names = relation.resolve_all(settings.columns, "The watermark")
        self.columns = [marks.require_ordered(Column(name, relation.type_of(name))) for name in names]
        merges = run.contract.mode in (Mode.UPSERT, Mode.HASH_DIFF_UPSERT)
        self._keys = relation.resolve_all(run.contract.merge_keys if merges else (), "merge_keys")
        self._entry = own_entry(run)
        self._position = Position(run, self._entry, self.columns)
        self._start = self._position.start and self._retyped(self._position.start)
        if self._start is None and (given := settings.initial or settings.override) is not None:
            self._start = Mark(names, self._parse(given))
        self._reached = self._start
        # An overwritten window is read whole, and an override asks for rows again.
        self._selects = run.contract.mode is not Mode.OVERWRITE and settings.override is None
        self._listed = bool(self._start and self._start.floor and self._hashes_still_match(self._start))
        self._hashed = self._start.hashed if self._start and self._listed else self._identifying_columns()
        # Without a list to go by, rows up to the mark are taken as loaded, and listed now. A merge can repeat them.
        repeatable = run.contract.mode.keyed and bool(self._start and self._start.floor)
        self._adopts = bool(self._start) and self._selects and not self._listed and not repeatable

    @property
    def may_bring_older_rows(self) -> bool:
        return bool(self._settings.lookback) or self._settings.override is not None or self._position.backfill

    def _parse(self, given: str) -> list[str]:
        texts = [given]
        if len(self.columns) > 1:
            try:
                texts = [str(value) for value in json.loads(given)]
            except (ValueError, TypeError):
                raise ContractError("Give a value for several watermark columns as a JSON list in text.") from None
        return [marks.canonical(text, column.type) for text, column in zip(texts, self.columns, strict=False)]

    def _retyped(self, mark: Mark) -> Mark:
        """The mark under today's types, should a DATE have become a timestamp, say."""

        def spelled(values: list[str]) -> list[str]:
            return [marks.canonical(text, c.type) for text, c in zip(values, self.columns, strict=False)]

        return replace(mark, values=spelled(mark.values), floor=mark.floor and spelled(mark.floor))

    def _identifying_columns(self) -> list[str]:
        relation, contract = self._relation, self._run.contract
        key = relation.resolve_all(contract.quality_rules.unique_key, "quality_rules.unique_key")
        if key and contract.mode is Mode.APPEND and not relation.volatile & set(key):
            return list(dict.fromkeys([*key, *(column.name for column in self.columns)]))
        return [name for name in relation.names if name not in relation.volatile] or relation.names

    def _recipe(self, hashed: list[str]) -> str:
        steps, names = self._run.contract.transform, {name.upper() for name in hashed}
        shape = self._run.contract.effective_shape
        entries = [
            (name.upper(), str(step))
            for section in (steps.cast, steps.standardize, steps.composite_keys)
            for name, step in section.items()
            if name.upper() in names
        ]
        derived = sorted(names & set(map(str.upper, steps.derive)))
        types = [
            (type_.family, type_.scale if type_.family == "NUMBER" else 0)
            for type_ in map(self._relation.type_of, hashed)
        ]
        return digest([sorted(entries), derived, types, shape and shape.to_mapping()])

    def _hashes_still_match(self, mark: Mark) -> bool:
        return (
            set(mark.hashed) <= set(self._relation.names)
            # A merge must see a change in a column that was added since.
            and not (self._keys and set(self._identifying_columns()) - set(mark.hashed))
            and set(mark.outputs) <= set(self._entry["outputs"])
            and mark.recipe == self._recipe(mark.hashed)
        )

    def _floor(self, mark: Mark) -> list[str]:
        """The lowest value that a run from `mark` reads."""
        if not self._settings.lookback:
            return mark.values
        type_ = self.columns[0].type
        lowest = marks.moved_back(mark.values[0], type_, self._settings.lookback)
        reaches_below_list = mark.floor and marks.at_least(mark.floor[0], lowest, type_)
        return mark.floor if mark.floor and reaches_below_list else [lowest]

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
        marked = {column.name for column in self.columns}
        return {name: f"__CF_CLOCK_{index}" for index, name in enumerate(times) if name not in marked}

    @property
    def _null(self) -> str:
        return any_of(f"{quote(column.name)} IS NULL" for column in self.columns)

    def _listed_rows(self, mark: Mark) -> str:
        commits = ", ".join(str(int(commit)) for commit, _ in mark.commits) or "NULL"
        return (
            f'{self._run.store.table("loaded_rows")} WHERE "target_table" = {literal(str(self._run.target))} '
            f'AND "commit_number" IN ({commits})'
        )

    def select(self, relation: Relation) -> Relation:
        """Keep the rows from the floor on, and skip those that were read before. NULLs stay, to be refused."""
        clocks = {flag: marks.is_now(name, relation.type_of(name)) for name, flag in self._clock_flags.items()}
        relation = relation.extend({flag: (sql, BOOLEAN) for flag, sql in clocks.items()})
        if self._settings.override is not None and self._run.contract.mode is not Mode.OVERWRITE:
            return relation.where(f"{marks.beyond(self.columns, self._parse(self._settings.override))} OR {self._null}")
        if not self._start or not self._selects:
            return relation
        new = marks.beyond(self.columns, self._start.values)
        relation = relation.where(
            f"{marks.beyond(self.columns, self._floor(self._start), or_equal=True)} OR {self._null}"
        )
        if self._position.cut_to_microseconds:
            next_value = marks.moved_back(self._start.values[0], self.columns[0].type, timedelta(microseconds=-1))
            new = marks.beyond(self.columns, [next_value], or_equal=True)
        if self._adopts:
            return skip_rows(relation, f"NOT ({new})", SEEN)
        if not self._listed:
            return relation
        marked = self._skip_listed(relation, self._start, new)
        return replace(marked, types={k: v for k, v in marked.types.items() if k in relation.types or k == SKIP})

    def _skip_listed(self, relation: Relation, start: Mark, new: str) -> Relation:
        def looked_up(rows: Relation, hashed: str, name: str, aggregate: str) -> Relation:
            listed = f'SELECT "row_hash" AS __CF_LISTED, {aggregate} AS {name} FROM {self._listed_rows(start)}'
            join = f"AS R LEFT JOIN ({listed} GROUP BY 1) AS L ON {hashed} = __CF_LISTED"
            return rows.extend({name: (name, INTEGER)}, tail=join)

        by_key = self._keys and len(start.commits) > 1
        hashes = {"__CF_HASH": self._hash} | ({"__CF_KEY": self._key_hash} if by_key else {})
        rows = relation.extend({name: (f"IFF({new}, NULL, {sql})", TEXT) for name, sql in hashes.items()})
        if by_key:
            rows = looked_up(rows, "__CF_HASH", "__CF_ROW_READ", 'MAX("commit_number")')
            rows = looked_up(rows, "__CF_KEY", "__CF_KEY_READ", 'MAX("commit_number")')
            # The key's only row is not the one that was read last, so it has taken that one's place.
            alone = f"COUNT(*) OVER (PARTITION BY {quote_all(self._keys)}) = 1"
            changed_back = f"COALESCE(__CF_KEY_READ > __CF_ROW_READ, FALSE) AND {alone}"
            return skip_rows(rows, f"__CF_ROW_READ IS NOT NULL AND NOT ({changed_back})", SEEN)
        # An append keeps identical rows, so of three such rows with two listed, one is new.
        copy = f"ROW_NUMBER() OVER (PARTITION BY {quote(self.columns[0].name)}, __CF_HASH ORDER BY __CF_HASH)"
        rows = looked_up(rows, "__CF_HASH", "__CF_COUNT", "COUNT(*)")
        return skip_rows(rows, f"{'1' if self._run.contract.mode.keyed else copy} <= __CF_COUNT", SEEN)

    def drop_seen(self, relation: Relation) -> Relation:
        """Once rows read before have taken part in deduplication, they need not be staged."""
        if self._adopts or SKIP not in relation.types:
            return relation
        if self._run.contract.mode is Mode.HASH_DIFF_UPSERT and self._settings.lookback:
            # A version that changed nothing left the target's watermark column behind, so the target cannot judge.
            value = quote(self.columns[0].name)
            newest = f"MAX(IFF({SKIP} = '{SEEN}', {value}, NULL)) OVER (PARTITION BY {quote_all(self._keys)})"
            relation = skip_rows(relation, f"{value} < {newest}", "duplicate")
        return relation.where(f"{SKIP} IS DISTINCT FROM '{SEEN}'")

    def measures(self, batch: Batch) -> tuple[dict[str, str], dict[str, str]]:
        """The aggregates and queries that the profile must answer."""
        new = marks.beyond(self.columns, self._start.values) if self._start else "TRUE"
        aggregates, queries = {"watermark nulls": f"COUNT_IF({self._null})"}, {}
        if len(self.columns) == 1:
            highest = f"MAX(IFF({new}, {quote(self.columns[0].name)}, NULL))"
            aggregates["watermark 0"] = marks.stored_text(highest, self.columns[0].type)
        else:
            order = ", ".join(f"{quote(column.name)} DESC NULLS LAST" for column in self.columns)
            for index, column in enumerate(self.columns):
                value = marks.stored_text(quote(column.name), column.type)
                queries[f"watermark {index}"] = (
                    f"SELECT {value} FROM {batch.table} WHERE {new} ORDER BY {order} LIMIT 1"
                )
        if self._adopts and self._start and self._start.floor:
            queries["watermark listed"] = f"SELECT COUNT(*) FROM {self._listed_rows(self._start)}"
        return aggregates, queries

    def advance(self, profile: Mapping[str, Any]) -> None:
        names = [column.name for column in self.columns]
        if profile["watermark nulls"]:
            raise QualityError(
                f"{profile['watermark nulls']} rows have NULL in the watermark ({', '.join(names)}), so no run could "
                "tell whether they were loaded. Fill it with derive, or leave them out with filter_expression."
            )
        if "watermark listed" in profile and (profile["seen"] or 0) > profile["watermark listed"]:
            raise StateError(
                "Rows arrived late at the watermark while the source's columns or the contract's transforms changed, "
                "so they cannot be told from loaded ones. Run once with the earlier contract, then with this one."
            )
        values = [profile[f"watermark {index}"] for index in range(len(names))]
        if values[0] is None and not self._start:
            return
        start = self._start or Mark(names, [])
        reached = replace(start, values=start.values if values[0] is None else [str(value) for value in values])
        floor, type_ = self._floor(reached), self.columns[0].type
        commits = [
            [commit, value]
            for commit, value in (start.commits if self._listed else ())
            if (marks.at_least(value, floor[0], type_) if self._settings.lookback else reached.values == start.values)
        ]
        commits += [[self._run.state.next_commit, reached.values[0]]] if profile["staged"] else []
        outputs = start.outputs if self._listed else self._entry["outputs"]
        self._reached = Mark(names, reached.values, floor, commits, self._hashed, self._recipe(self._hashed), outputs)

    def record(self, rows: EvidenceRows, batch: Batch) -> dict[str, str | None]:
        """List the rows that the next run will read again, store the mark, and return the state row's values."""
        if self._reached and self._reached.floor and self._run.contract.mode is not Mode.OVERWRITE:
            again = all_of(marks.beyond(self.columns, self._reached.floor, or_equal=True))
            source = f"{batch.table} WHERE {again}"
            read_again = self._keys and len(self._reached.commits) > 1
            for hashed in [self._hash, *([self._key_hash] if read_again else [])]:
                rows.add_query("loaded_rows", {"row_hash": hashed}, source, commit_number=self._run.state.next_commit)
        previous = self._position.head or self._start
        details = self._position.store(self._reached)
        return {
            "watermark_column": ",".join(column.name for column in self.columns),
            "watermark_previous": _shown(previous),
            "watermark_current": _shown(self._position.head),
            "candidate": _shown(self._reached),
            "details": details,
        }


def _shown(mark: Mark | None) -> str | None:
    """For people and other tools: a lone value as bare text, less the zeros that say nothing."""
    if not mark:
        return None
    values = [value.replace(".000000000", "", 1) if value[19:29] == ".000000000" else value for value in mark.values]
    return values[0] if len(values) == 1 else to_json(values)
