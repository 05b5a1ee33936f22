"""What a run is asked to do, and what it knows once it has read the state."""

from __future__ import annotations

import logging
import platform
import shlex
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from .contracts import Contract, Environment, Reference, Target, resolve_reference
from .contracts.kinds import QUARANTINE, SourceKind
from .errors import ContractError, Field, MissingObjectError, StateError
from .evidence import EvidenceRows, EvidenceStore, to_json
from .evidence.store import OPEN_TRANSACTION
from .session import Session, query_tag
from .sql import fragments
from .sql.ordering import instant_of
from .sql.quoting import Names, Table, new_name, quote, split_name
from .sql.relation import Relation
from .sql.rules import Rule
from .sql.selection import INTERVAL_PARAMETERS, INTERVAL_STARTS, interval_can_widen, query_of, selecting_parameters
from .sql.types import Column
from .state import Cache, Feed, StoredTarget, TargetState
from .state.fingerprints import selection_of
from .state.progress import Progress
from .state.store import Reading, read_table

log = logging.getLogger(__name__)

_ALL_TIME = {
    "data_interval_start": datetime(1900, 1, 1, tzinfo=UTC),
    "data_interval_end": datetime(2999, 1, 1, tzinfo=UTC),
}


@dataclass(frozen=True)
class Slice:
    """One part of a windowed run: rows with `start <= column < end`, in UTC."""

    column: str
    start: datetime
    end: datetime
    label: str
    # It begins at the stored watermark, so it continues the load whatever its bounds are.
    catches_up: bool = False


class Range(NamedTuple):
    """The rows with `start <= column < end`. The bounds are two numbers or two ISO times."""

    column: str
    start: str
    end: str


@dataclass(frozen=True)
class RunOptions:
    """What the caller of a run decides, as opposed to the contract's author.

    :param dry_run: Read and judge the batch, and write nothing.
    :param parameters: Values for `{{ param:name }}`, over the contract's `runtime_parameters`.
    :param secrets: Gives the value of `{{ secret:scope/key }}` from its scope and key.
    :param replay_quarantine: Read the target's quarantined rows instead of the source.
    :param full_refresh: Replace the table's rows and the feed's progress.
    :param restate: Read this range of the watermark or window again, up to but not at its end.
    :param label: Names the contract's feed, if the contract does not and has no file name to do so.
    :param tag: More fields for the query tag.
    :param correlation: Values for the run record's parent_run_id, run_group_id, master_job_id and master_run_id.
    :param entrypoint: What started the run, for the run record.
    :param more_rules: Gives further rules, from the prepared batch and the target's columns.
    :param file_options: Gives further options of a file source, from the contract and the target's columns.
    :param spell_field: Writes a contract's field in a message, for a caller whose users set it in another way.
    :param slice: The window of a child run.
    :param on_repeat: Called when the run id turns out to have committed already.
    :param logs_out: The caller ends the session right after the run, and with it the run's temporary objects.
    """

    dry_run: bool = False
    parameters: Mapping[str, object] = field(default_factory=dict)
    secrets: Callable[[str, str], str] | None = None
    replay_quarantine: bool = False
    full_refresh: bool = False
    restate: tuple[str, str] | None = None
    label: str | None = None
    tag: Mapping[str, object] = field(default_factory=dict)
    correlation: Mapping[str, str] = field(default_factory=dict)
    entrypoint: str = "airflow_provider_contractforge_snowflake.run_snowflake_contract"
    more_rules: Callable[[RunContext, Relation, Sequence[Column] | None], Iterable[Rule]] | None = None
    file_options: Callable[[Contract, Sequence[Column] | None], Mapping[str, object]] | None = None
    spell_field: Callable[[Field], str] = str
    slice: Slice | None = None
    on_repeat: Callable[[], None] | None = None
    logs_out: bool = False


@dataclass
class Journal:
    """The one part of a run that changes: what it has to report, to hide and to remove.

    :param secrets: Text that must not reach a log, a result or the evidence.
    :param private: Some column or row of the target is masked, PII or filtered, so no message may quote the data.
    :param temporary: The kind and name of each temporary object.
    :param unread: The part of the input that gave no rows, and may not be taken for a deletion.
    """

    warnings: list[dict[str, str]] = field(default_factory=list)
    secrets: set[str] = field(default_factory=set)
    private: bool = False
    temporary: list[tuple[str, Table]] = field(default_factory=list)
    unread: str | None = None
    began: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class Request:
    """One run of one contract, before anything has been read."""

    session: Session
    contract: Contract
    environment: Environment
    run_id: str
    options: RunOptions
    journal: Journal

    @classmethod
    def of(
        cls, session: Any, contract: Contract, environment: Environment, run_id: str, options: RunOptions
    ) -> Request:
        private = bool(contract.private_columns or (contract.access and contract.access.row_filters))
        request = Request(Session(session), contract, environment, run_id, options, Journal(private=private))
        request.session.tag = request.tag_for(request.declared_target)
        return request

    def tag_for(self, target: Table) -> str:
        project = self.contract.project_name
        return query_tag(run_id=self.run_id, project=project, target=target.dotted, **self.options.tag)

    @property
    def dry_run(self) -> bool:
        return self.options.dry_run or self.contract.dry_run

    @property
    def source_kind(self) -> SourceKind:
        """What the run reads."""
        return QUARANTINE if self.options.replay_quarantine else self.contract.source.traits

    def warn(self, code: str, message: str) -> None:
        if (warning := {"code": code, "message": message}) not in self.journal.warnings:
            log.warning("%s: %s", code, message)
            self.journal.warnings.append(warning)

    def drop_temporary(self) -> None:
        """Never fails the run: these objects end with the session anyway."""
        while self.journal.temporary:
            kind, name = self.journal.temporary.pop()
            self.session.try_execute(f"DROP {kind} IF EXISTS {name}")

    @cached_property
    def _given(self) -> dict[str, object]:
        """The caller's parameters over the contract's. A restated range stands in for the data interval."""
        given, restate = {**self.contract.runtime_parameters, **self.options.parameters}, self.options.restate
        if not (restate and all(map(instant_of, restate))):
            return given
        start, end = map(datetime.fromisoformat, restate)
        return given | {
            "data_interval_start": start,
            "data_interval_end": end,
            "logical_date": start,
            "ds": str(start.date()),
        }

    @cached_property
    def parameters(self) -> dict[str, object]:
        """Where bounds of our own pick the rows, the contract's must not cut them short, as in another time zone."""
        options = self.options
        reads_all = options.full_refresh and not self.replaces_table_by_mode
        if (
            self.interval_parameters
            and (reads_all or (not options.slice and self.bounds))
            and interval_can_widen(self.contract)
        ):
            return self._given | _ALL_TIME
        return self._given

    @cached_property
    def interval_parameters(self) -> set[str]:
        """The parameters of the data interval by which the contract picks rows."""
        return selecting_parameters(self.contract) & INTERVAL_PARAMETERS

    @property
    def replaces_table_by_mode(self) -> bool:
        """Whether each ordinary run of the contract stands for the whole table."""
        contract = self.contract
        return contract.mode.traits.replaces and not (
            contract.execution.slicing or contract.snowflake.overwrite_interval
        )

    @cached_property
    def bounds(self) -> Range | None:
        """The range to which the run keeps: its window, what it restates, or the interval that it overwrites."""
        contract, options, by_interval = self.contract, self.options, self.contract.snowflake.overwrite_interval
        if part := options.slice:
            return Range(part.column, part.start.isoformat(), part.end.isoformat())
        if options.restate:
            window = contract.execution.slicing and contract.execution.slicing.column
            column = window or by_interval or (contract.watermark and contract.watermark.columns[0])
            return Range(column, *options.restate) if column else None
        if not by_interval or options.full_refresh or options.replay_quarantine:
            return None
        start, end = self.moment("data_interval_start"), self.moment("data_interval_end")
        if not (start and end and start < end):
            raise ContractError(
                "extensions.snowflake.overwrite_interval needs a run whose data_interval_start is before its "
                "data_interval_end. Pass both, or schedule the DAG with a timetable that has data intervals."
            )
        return Range(by_interval, start.isoformat(), end.isoformat())

    def used_parameters(self) -> dict[str, object]:
        """The contract's own parameters and those that it refers to. A caller's others are no business of ours."""
        used = {*self.contract.runtime_parameters, *fragments.parameters_in(to_json(self.contract.to_mapping()))}
        return {name: value for name, value in self.parameters.items() if name in used}

    def parameter(self, name: str) -> object:
        if name not in self.parameters:
            known = ", ".join(sorted(self.parameters)) or "none"
            raise ContractError(
                f"The contract uses {{{{ param:{name} }}}}, which this run lacks (it has: {known}). Pass it, or give "
                "a default in runtime_parameters. A run with no logical date has no data interval."
            )
        return self.parameters[name]

    def moment(self, name: str) -> datetime | None:
        """A parameter that is a point in time, as UTC without a zone."""
        value = self._given.get(name)
        try:
            moment = None if value is None else datetime.fromisoformat(str(value))
        except ValueError:
            raise ContractError(f"The parameter {name} should be an ISO date or time.") from None
        return moment.astimezone(UTC).replace(tzinfo=None) if moment and moment.tzinfo else moment

    def fill_text(self, text: str) -> str:
        """Text that is not SQL, a path or a key for instance, with its parameters in place."""
        return fragments.PLACEHOLDER.sub(
            lambda found: str(self.parameter(found[2])) if found[1] == "param" else found[0], text
        )

    @property
    def idempotency_key(self) -> str | None:
        key, part = self.contract.idempotency_key, self.options.slice
        if not key or self.options.replay_quarantine:
            return None
        return self.fill_text(key) + (f":window:{part.label}" if part else "")

    @cached_property
    def interval(self) -> tuple[str, str] | None:
        """The bounds by which the run picks its rows, if it picks them by a window or by the data interval."""
        if self.options.full_refresh or self.options.restate or self.options.replay_quarantine:
            return None
        if part := self.options.slice:
            return None if part.catches_up else (_sortable(part.start), _sortable(part.end))
        for name in sorted(self.interval_parameters & INTERVAL_STARTS):
            if start := self.moment(name):
                # With no end, the interval is the instant of its start, and the plus sign makes it not empty.
                end = _sortable(self.moment("data_interval_end") or start)
                return _sortable(start), max(end, _sortable(start) + "+")
        return None

    @cached_property
    def declared_target(self) -> Table:
        """The target as it would be created. An existing one may be spelled in another case."""
        return Table(*map(new_name, self.complete(self.contract.target)))

    def complete(self, target: Target) -> list[str]:
        """The three declared parts of a target's name. Missing ones are the session's."""
        database, schema = (name and quote(name) for name in self.session.namespace)
        database, schema = target.catalog or database, target.schema_ or schema
        if not database or not schema:
            raise ContractError(
                f"{self.contract.locate('target')}: neither the contract nor the connection gives a database and "
                f"schema for {target.table}. Set target.catalog and target.schema."
            )
        return [database, schema, target.table]

    def qualify(self, dotted: str) -> list[str]:
        """The three declared parts of a name. Missing ones are the session's, else the target's."""
        parts, target = split_name(dotted), self.declared_target
        current = zip(self.session.namespace, (target.database, target.schema), strict=True)
        return [*[quote(own or fallback) for own, fallback in current][: 3 - len(parts)], *parts]

    def parts_of(self, reference: Reference) -> list[str]:
        return self.complete(resolve_reference(self.contract, reference))

    def source_parts(self) -> list[str]:
        """The declared name of the table, view or stream that the source names."""
        source = self.contract.source
        return self.parts_of(source.reference) if source.reference else self.qualify(source.table or "")


class Clock(NamedTuple):
    """Snowflake's time at a reading of the worker's monotonic clock. Account Usage is bounded by Snowflake's."""

    moment: datetime
    reading: float

    def at(self, reading: float) -> datetime:
        return self.moment + timedelta(seconds=reading - self.reading)


@dataclass(frozen=True)
class RunContext(Request):
    """A request with all that was on record when an attempt began. `open_run` makes one.

    :param account: The session's role and warehouse, and the account's names. Empty if there is no evidence to read.
    :param clock: None for a run that is only rendered, whose time and temporary names are always the same.
    """

    stored: StoredTarget
    account: Mapping[str, str | None]
    clock: Clock | None

    @classmethod
    def without_evidence(cls, request: Request, target: Table, *, rendered: bool = False) -> RunContext:
        clock = None if rendered else Clock(datetime.now(UTC).replace(tzinfo=None), time.monotonic())
        return _opened(request, StoredTarget(EvidenceStore.of(request.environment), target), {}, clock)

    @property
    def target(self) -> Table:
        return self.stored.target

    @property
    def store(self) -> EvidenceStore:
        return self.stored.evidence

    @cached_property
    def progress(self) -> Progress:
        contract, key = self.contract, self.contract.snowflake.state_key
        name = self.fill_text(key) if key else contract.source.name or contract.label or self.options.label
        tables = [".".join(map(new_name, parts)) for parts in self._source_tables()]
        selection = selection_of(contract, tables, self.parameters, self.qualify)
        replays, refreshes = self.options.replay_quarantine, self.options.full_refresh
        return Progress(self.stored, contract, name, selection, self.parameters, self.command, replays, refreshes)

    def command(self, action: str) -> str:
        """The command line for an action, such as `state adopt`, on this contract and its feed."""
        contract, (command, _, flags) = self.contract, action.partition(" --")
        words = ["contractforge-snowflake", command, shlex.quote(contract.place or "CONTRACT")]
        if flags:
            words.append(f"--{flags}")
        if self.environment.place:
            words += ["--environment", shlex.quote(self.environment.place)]
        if self.options.label and self.progress.name == self.options.label and "--feed" not in action:
            words += ["--feed", shlex.quote(self.options.label)]
        for name, value in self.used_parameters().items():
            if name in self.options.parameters:
                words += ["--param", shlex.quote(f"{name}={value}")]
        return " ".join(words)

    def _source_tables(self) -> list[list[str]]:
        if self.contract.source.traits.names_table:
            return [self.source_parts()]
        query = query_of(self.contract)
        references = [name for kind, name in fragments.PLACEHOLDER.findall(query) if kind == "table_ref"]
        tables = [self.qualify(quote(*parts)) for parts in fragments.table_parts_in(query)] if query else []
        return [*tables, *(self.parts_of(Reference.parse(name)) for name in references)]

    @property
    def state(self) -> TargetState:
        return self.progress.state

    @property
    def feed(self) -> Feed:
        return self.progress.feed

    @property
    def is_backfill(self) -> bool:
        """Whether the run loads an interval that is older than the feed's newest."""
        return bool(self.interval and self.interval[0] < self.feed.newest_start)

    @property
    def reads_the_past(self) -> bool:
        """Whether the table may hold newer versions of the rows that the run picks by their range."""
        return self.is_backfill or bool(self.options.restate)

    def now(self) -> datetime:
        """UTC, without a zone."""
        return self.clock.at(time.monotonic()) if self.clock else datetime.fromisoformat("1970-01-01")

    @property
    def started(self) -> datetime:
        return self.clock.at(self.journal.began) if self.clock else self.now()

    def evidence_rows(self) -> EvidenceRows:
        """An empty set of rows whose columns that identify this run fill themselves."""
        return EvidenceRows(
            self.store,
            self.now(),
            run_id=self.run_id,
            target_table=str(self.target),
            mode=self.contract.mode.internal_name,
            runtime_type="snowflake",
            engine_version=self.account.get("version"),
            python_version=platform.python_version(),
        )

    def fill_sql(self, sql: str) -> str:
        """The user's SQL with its table references and parameters in place."""
        return fragments.fill(sql, lambda name: str(self.locate(self.parts_of(Reference.parse(name)))), self.parameter)

    def locate(self, parts: Sequence[str]) -> Table:
        return locate(self.session, parts, self.stored.cache)

    def target_columns(self) -> list[Column] | None:
        """Ask for the target's columns. None if there is no target."""
        with suppress(MissingObjectError):
            columns, known = self.session.table_columns(self.target), self.state.governance
            self.journal.private |= known.filtered or known.masked or any(column.policy for column in columns)
            return columns
        return None

    def temporary_name(self, purpose: str) -> Table:
        """A dry run before any evidence exists has no evidence schema to put it in."""
        database, schema = self.session.namespace
        beside = Table(database, schema, "") if database and schema else self.target
        suffix = uuid.uuid4().hex[:16].upper() if self.clock else "TEMPORARY"
        return (self.store.table("runs") if self.account or not self.clock else beside).sibling(
            f"CF_{purpose}_{suffix}"
        )

    def create_temporary(self, name: Table, statement: str, kind: str = "TABLE") -> None:
        """The object is dropped when the attempt ends."""
        self.journal.temporary.append((kind, name))
        self.session.execute(statement)


def _sortable(moment: datetime) -> str:
    return moment.replace(tzinfo=None).isoformat(" ", "microseconds")


def _opened(
    request: Request, stored: StoredTarget, account: Mapping[str, str | None], clock: Clock | None
) -> RunContext:
    given = request.session, request.contract, request.environment, request.run_id, request.options, request.journal
    return RunContext(*given, stored, account, clock)


def locate(session: Session, parts: Sequence[str], cache: Cache) -> Table:
    """The table that three declared parts mean, or where it would be created."""
    key = to_json(parts)
    if key not in cache.names:
        database, schema, exists = session.find_schema(parts[0], parts[1])
        names = session.list_names("OBJECTS", f"SCHEMA {quote(database, schema)}", parts[2]) if exists else []
        cache.names[key] = str(Table(database, schema, Names(names).find(parts[2]) or new_name(parts[2])))
    return Table.parse(cache.names[key])


def open_run(request: Request) -> RunContext:
    """Find the evidence and the target, and read what is known of them. In steady state this takes one statement."""
    session, parts = request.session, request.complete(request.contract.target)
    reading = _read_state(request, parts)
    if reading and reading.in_transaction:
        raise StateError(OPEN_TRANSACTION)
    read_at = time.monotonic()
    target = (reading and reading.remembered(to_json(parts))) or locate(session, parts, Cache())
    session.tag = request.tag_for(target)
    if reading is None:
        return _without_evidence(request, target)
    if not (reading.has_log or request.dry_run):
        reading.evidence.create_missing(session, request.environment)
    stored = reading.of(target)
    stored.cache.names[to_json(parts)] = str(target)
    run = _opened(request, stored, reading.account, Clock(reading.now, read_at))
    ordinary = not (request.options.replay_quarantine or request.options.restate)
    if request.contract.snowflake.on_change == "refresh" and ordinary and run.progress.edited:
        return replace(run, options=replace(run.options, full_refresh=True))
    return run


def _without_evidence(request: Request, target: Table) -> RunContext:
    run = RunContext.without_evidence(request, target)
    return replace(run, stored=replace(run.stored, table=read_table(request.session, target)))


def _read_state(request: Request, parts: Sequence[str]) -> Reading | None:
    """None only on a dry run before any evidence exists."""
    session, contract = request.session, request.contract
    # A parameter that the key lacks must stop the run here, and not when its record is written.
    key = request.idempotency_key

    def read(store: EvidenceStore) -> Reading:
        asked_key = None if contract.idempotency_policy == "always_run" else key
        return Reading(session, store, parts, request.run_id, asked_key, files=contract.source.traits.has_ledger)

    guess = EvidenceStore.of(request.environment)
    with suppress(MissingObjectError):
        return read(guess)
    store = EvidenceStore.find(session, request.environment)
    if store != guess:
        with suppress(MissingObjectError):
            return read(store)
    if request.dry_run:
        return None
    if session.has_open_transaction():
        raise StateError(OPEN_TRANSACTION)
    store.create_missing(session, request.environment)
    return read(store)
