"""What every step of a run shares."""

from __future__ import annotations

import hashlib
import logging
import platform
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from ..contracts import Contract, Environment, Reference, Target, resolve_reference
from ..errors import ContractError
from ..evidence import EvidenceRows, EvidenceStore, to_json
from ..evidence.state import TargetState
from ..session import Session, query_tag
from ..sql import fragments
from ..sql.quoting import Names, Table, new_name, quote, split_name
from ..sql.relation import Relation
from ..sql.rules import Rule
from ..sql.types import Column

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Slice:
    """One part of a windowed run: rows with `start <= column < end`, in UTC."""

    column: str
    start: datetime
    end: datetime
    label: str
    # It begins at the stored watermark, so it continues the load whatever its bounds are.
    catches_up: bool = False


@dataclass(frozen=True)
class RunOptions:
    """What the caller of a run decides, as opposed to the contract's author.

    :param dry_run: Read and judge the batch, and write nothing.
    :param parameters: Values for `{{ param:name }}`, over the contract's `runtime_parameters`.
    :param secrets: Gives the value of `{{ secret:scope/key }}` from its scope and key.
    :param replay_quarantine: Read the target's quarantined rows instead of the source.
    :param label: Tells the contract from others that feed the target, if it has no file name to do so.
    :param tag: More fields for the query tag.
    :param correlation: Values for the run record's parent_run_id, run_group_id, master_job_id and master_run_id.
    :param entrypoint: What started the run, for the run record.
    :param more_rules: Gives further rules for the prepared batch, evaluated with the contract's.
    :param on_repeat: Called when the run id turns out to have committed already.
    :param slice: The window of a child run.
    :param adapt: Gives the contract by which files are read, once the target's columns (or its absence) are known.
    :param logs_out: The caller ends the session right after the run, and with it the run's temporary objects.
    """

    dry_run: bool = False
    parameters: Mapping[str, object] = field(default_factory=dict)
    secrets: Callable[[str, str], str] | None = None
    replay_quarantine: bool = False
    label: str | None = None
    tag: Mapping[str, object] = field(default_factory=dict)
    correlation: Mapping[str, str] = field(default_factory=dict)
    entrypoint: str = "airflow_provider_contractforge_snowflake.run_snowflake_contract"
    more_rules: Callable[[Run, Relation], Iterable[Rule]] | None = None
    slice: Slice | None = None
    on_repeat: Callable[[], None] | None = None
    adapt: Callable[[Contract, Sequence[Column] | None], Contract] | None = None
    logs_out: bool = False


def digest(value: object) -> str:
    """A short, stable fingerprint."""
    return hashlib.sha256(to_json(value).encode()).hexdigest()[:16]


class Run:
    """One run of one contract. `store`, `target` and `state` are guesses until the state has been read."""

    def __init__(
        self, session: Any, contract: Contract, environment: Environment, run_id: str, options: RunOptions
    ) -> None:
        self.session = Session(session)
        self.contract = contract
        self.environment = environment
        self.run_id = run_id
        self.options = options
        self.dry_run = options.dry_run or contract.dry_run
        self.parameters = {**contract.runtime_parameters, **options.parameters}
        self.store = EvidenceStore.of(environment)
        self.state = TargetState()
        self.context: dict[str, str | None] = {}
        self.warnings: list[dict[str, str]] = []
        # Text that must not reach a log, a result or the evidence.
        self.secret_values: set[str] = set()
        # Some column or row of the target is masked, PII or filtered, so no message may quote the data.
        self.private = bool(contract.private_columns or (contract.access and contract.access.row_filters))
        self._temporary: list[str] = []
        self.set_clock(datetime.now(UTC).replace(tzinfo=None))
        self.started = self.now()
        self.target_parts = self._complete(contract.target)
        self.aim_at(Table(*map(new_name, self.target_parts)))
        self.scratch_schema = (self.store.database, self.store.schema)

    def aim_at(self, target: Table) -> None:
        self.target = target
        project = self.contract.project_name
        self.session.tag = query_tag(run_id=self.run_id, project=project, target=target.dotted, **self.options.tag)

    def set_clock(self, now: datetime) -> None:
        """Follow Snowflake's clock, which Account Usage is bounded by and the worker's may not match."""
        self._clock = (now, time.monotonic())

    def now(self) -> datetime:
        """UTC, without a zone."""
        moment, reading = self._clock
        return moment + timedelta(seconds=time.monotonic() - reading)

    def warn(self, code: str, message: str) -> None:
        if (warning := {"code": code, "message": message}) not in self.warnings:
            log.warning("%s: %s", code, message)
            self.warnings.append(warning)

    def evidence_rows(self) -> EvidenceRows:
        """An empty set of rows whose columns that identify this run fill themselves."""
        return EvidenceRows(
            self.store,
            self.now(),
            run_id=self.run_id,
            target_table=str(self.target),
            mode=self.contract.mode.internal_name,
            runtime_type="snowflake",
            engine_version=self.context.get("version"),
            python_version=platform.python_version(),
        )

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
        value = self.parameters.get(name)
        try:
            moment = None if value is None else datetime.fromisoformat(str(value))
        except ValueError:
            raise ContractError(f"The parameter {name} should be an ISO date or time.") from None
        return moment.astimezone(UTC).replace(tzinfo=None) if moment and moment.tzinfo else moment

    def fill_sql(self, sql: str) -> str:
        """The user's SQL with its table references and parameters in place."""
        return fragments.fill(sql, lambda ref: str(self.referenced(Reference.parse(ref))), self.parameter)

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

    def referenced(self, reference: Reference) -> Table:
        return self.locate(self._complete(resolve_reference(self.contract, reference)))

    def named(self, dotted: str) -> Table:
        """The object behind a declared name. Missing parts are the session's, else the target's."""
        return self.locate(self.qualify(dotted))

    def qualify(self, dotted: str) -> list[str]:
        """The three declared parts of a name."""
        parts = split_name(dotted)
        current = zip(self.session.namespace, (self.target.database, self.target.schema), strict=True)
        return [*[quote(own or fallback) for own, fallback in current][: 3 - len(parts)], *parts]

    def locate(self, parts: Sequence[str]) -> Table:
        """The table that three declared parts mean, or where it would be created. The answer is remembered."""
        known: dict[str, str] = self.state.memory.setdefault("names", {})
        key = to_json(parts)
        if key not in known:
            database, schema, exists = self.session.find_schema(parts[0], parts[1])
            names = self.session.list_names("OBJECTS", f"SCHEMA {quote(database, schema)}", parts[2]) if exists else []
            known[key] = str(Table(database, schema, Names(names).find(parts[2]) or new_name(parts[2])))
        return Table.parse(known[key])

    def _complete(self, target: Target) -> list[str]:
        database, schema = (name and quote(name) for name in self.session.namespace)
        database, schema = target.catalog or database, target.schema_ or schema
        if not database or not schema:
            raise ContractError(
                f"{self.contract.locate('target')}: neither the contract nor the connection gives a database and "
                f"schema for {target.table}. Set target.catalog and target.schema."
            )
        return [database, schema, target.table]

    def temporary(self, purpose: str, kind: str = "TABLE") -> Table:
        """A name of this run's own for a temporary object, which is dropped when the attempt ends."""
        name = Table(*self.scratch_schema, f"CF_{purpose}_{self.unique_suffix()}")
        self._temporary.append(f"{kind} IF EXISTS {name}")
        return name

    def unique_suffix(self) -> str:
        return uuid.uuid4().hex[:16].upper()

    def release(self, name: Table) -> None:
        """Say that a temporary object was never created after all."""
        self._temporary = [entry for entry in self._temporary if not entry.endswith(str(name))]

    def drop_temporary(self) -> None:
        """Never fails the run: these objects end with the session anyway."""
        while self._temporary:
            self.session.tidy(f"DROP {self._temporary.pop()}")
