"""A target's clustering key and its kind, declared against actual. The state query has read the actual ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..context import RunContext
from ..contracts.faults import suggestion
from ..errors import SchemaError
from ..sql.fragments import spans_of
from ..sql.quoting import Names, quote
from ..sql.schema import SchemaDiff, column_list
from ..sql.types import Column
from ..sql.wording import canonical
from ..state.progress import ADOPT
from ..state.store import TableFacts, read_table

_CLUSTERS = "cluster_by"


def with_properties(run: RunContext, diff: SchemaDiff, existing: Sequence[Column] | None) -> SchemaDiff:
    """The diff, with the DDL that the table's properties need. Raises where Snowflake cannot change one in place."""
    table, settings = run.stored.table, run.contract.snowflake
    key = _clustering_key(run, [*(existing or ()), *diff.target_columns])
    clause = f"CLUSTER BY ({key})" if key else "DROP CLUSTERING KEY"
    change = {"change_type": _CLUSTERS, "key": key, "previous": table and table.clustering}
    if existing is None:
        _require_creatable(run, diff)
        kind = "CREATE TRANSIENT TABLE" if settings.transient else "CREATE TABLE"
        create = diff.ddl[0].replace("CREATE TABLE", kind, 1) + (f" {clause}" if key else "")
        ddl = [] if run.contract.target.is_iceberg else [create]
        return replace(diff, ddl=ddl, changes=[*diff.changes, *([change] if key else [])])
    if table is None:
        return diff
    _require_kind(run, table)
    if key is not None and not _is_clustered(run, table, key):
        diff = replace(diff, ddl=[*diff.ddl, f"ALTER TABLE {run.target} {clause}"], changes=[*diff.changes, change])
    if table.iceberg:
        return replace(diff, ddl=[sql.replace("ALTER TABLE", "ALTER ICEBERG TABLE", 1) for sql in diff.ddl])
    return diff


def confirm_properties(run: RunContext, diff: SchemaDiff, table: TableFacts | None) -> None:
    """After the DDL. Snowflake shows a key in words of its own, which later runs must know to be the declared ones."""
    created = run.stored.table is None
    if table and created:
        _require_kind(run, table)
    for change in diff.changes:
        if change["change_type"] == _CLUSTERS and (now := table if created else read_table(run.session, run.target)):
            run.stored.cache.clustering = {canonical(change["key"]): now.clustering or ""}


def _clustering_key(run: RunContext, columns: Sequence[Column]) -> str | None:
    """None if the contract leaves the key to others. An expression goes in as it was written."""
    declared, names = run.contract.snowflake.cluster_by, dict.fromkeys(column.name for column in columns)

    def part(text: str) -> str:
        if name := Names(names).find(text):
            return quote(name)
        if run.clock and len(spans_of(text)) == 1:
            raise SchemaError(f"cluster_by names {text!r}, which {run.target.dotted} lacks; {suggestion(text, names)}")
        return f"{text}\n" if "--" in text or "//" in text else text

    return None if declared is None else ", ".join(map(part, declared))


def _is_clustered(run: RunContext, table: TableFacts, key: str) -> bool:
    if not (key and table.clustering):
        return not (key or table.clustering)
    as_declared = canonical(table.clustering) == canonical(f"LINEAR({key})")
    return as_declared or run.stored.cache.clustering.get(canonical(key)) == table.clustering


def _require_creatable(run: RunContext, diff: SchemaDiff) -> None:
    """Where an Iceberg table keeps its files is not for a contract to choose. A run that is only rendered goes on."""
    written = run.stored.state.table
    if run.clock and (run.contract.target.is_iceberg or (written and written.iceberg)):
        raise SchemaError(
            f"{run.target.dotted} {'was' if written else 'is to be'} an Iceberg table, and a run creates only plain "
            "ones. Nothing was written. Create it, with the types and the storage that you want, starting from: "
            f"CREATE ICEBERG TABLE {run.target} ({column_list(diff.target_columns)}) CATALOG = 'SNOWFLAKE'"
        )


def _require_kind(run: RunContext, table: TableFacts) -> None:
    target, transient = run.target, run.contract.snowflake.transient
    if run.contract.target.is_iceberg and not table.iceberg:
        raise SchemaError(
            f"target.catalog_type says Iceberg, and {target.dotted} is a plain table. Nothing was written. Remove the "
            f"field, or copy the rows to an Iceberg table of that name and run: {run.command(ADOPT)}"
        )
    if transient is None or transient == table.transient:
        return
    copy = target.sibling(f"{target.name[:240]}_COPY")
    if transient:
        kind, steps = "permanent", f"CREATE TRANSIENT TABLE {copy} CLONE {target}"
    else:
        kind = "transient, as is every table of a transient schema"
        steps = f"CREATE TABLE {copy} LIKE {target}; INSERT INTO {copy} SELECT * FROM {target}"
    raise SchemaError(
        f"{target.dotted} is {kind}, and Snowflake cannot change that in place. Nothing was written. Remove "
        "extensions.snowflake.transient, or replace the table, as a role from which no policy hides its rows:\n"
        f"  {steps}; ALTER TABLE {target} SWAP WITH {copy}\n"
        f"Then give it any grants, policies and streams that the contract does not, drop {copy.dotted}, and run:\n"
        f"  {run.command(ADOPT)}"
    )
