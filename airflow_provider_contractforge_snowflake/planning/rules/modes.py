"""The target, the write modes and the schema policies."""

from __future__ import annotations

from ...contracts import Contract, Environment, Mode
from ...contracts.base import flag
from ..capability import REVIEW, SUPPORTED, UNSUPPORTED, WARNING, Capability, Hits, mode, no_effect

_HISTORY_POLICIES = ("scd2_late_arriving_policy", "scd2_apply_as_deletes", "scd2_effective_from_column")
_HISTORY_FIELDS = " ".join((*_HISTORY_POLICIES, "scd2_sequence_by"))
_FEED_FIELDS = "extensions.snowflake.{sequence_by,delete_when}"


def _incremental_reads(contract: Contract) -> Hits:
    """What makes a run read only what is new."""
    if contract.watermark:
        section = "source.watermark" if contract.source.watermark else "source.incremental"
        yield "watermark_columns" if contract.watermark_columns else section, "A watermark reads only new rows."
    if contract.source.traits.incremental:
        yield "source.type", "This source gives only what is new."


def _partial_overwrite(contract: Contract, _: Environment) -> Hits:
    if contract.mode is not Mode.OVERWRITE:
        return []
    # A window replaces only its own slice, but it must still read that slice whole.
    catchup = contract.execution.slicing and not contract.execution.window
    return [hit for hit in _incremental_reads(contract) if not catchup or hit[0] == "source.type"]


def _partial_snapshot(contract: Contract, _: Environment) -> Hits:
    if contract.mode is Mode.SNAPSHOT and not contract.finds_deletes:
        yield from _incremental_reads(contract)
        if contract.filter_expression:
            yield "filter_expression", "A filter leaves rows out."
        if contract.execution.slicing:
            yield "execution.window" if contract.execution.window else "execution.catchup", "A slice leaves rows out."


def _undeclared_history_policies(contract: Contract, _: Environment) -> Hits:
    missing = [name for name in _HISTORY_POLICIES if not contract.declares(name)]
    if contract.mode is Mode.HISTORICAL and missing:
        yield "mode", f"Not declared: {', '.join(missing)}."


def _bad_change_feed(contract: Contract, _: Environment) -> Hits:
    settings = contract.snowflake
    if settings.delete_when and not settings.sequence_by:
        yield "extensions.snowflake.delete_when", "Nothing says whether a delete came before or after an update."
    if settings.sequence_by and contract.mode is not Mode.UPSERT:
        yield "extensions.snowflake.sequence_by", f"The mode is {contract.mode}."
    if settings.sequence_by and flag(contract.source.read.get("apply_deletes")):
        yield "source.read.apply_deletes", "A row that is gone from the source has no sequence."


def _lists_hash_keys(contract: Contract) -> bool:
    return contract.mode is Mode.HASH_DIFF_UPSERT and contract.hash_strategy == "explicit"


ROWS = (
    Capability(
        "TARGET",
        SUPPORTED,
        "target.{catalog,schema,table,catalog_type} layer",
        "The catalog is the database. A missing table is created. The layer and the catalog type are labels.",
    ),
    Capability(
        "ICEBERG_TARGET",
        WARNING,
        "target.catalog_type",
        "A run loads an Iceberg table that exists, and stops rather than create or load a plain one.",
        lambda contract: contract.target.is_iceberg,
    ),
    Capability(
        "TABLE_PROPERTIES",
        SUPPORTED,
        "extensions.snowflake.{cluster_by,transient}",
        "A new table gets both. A clustering key is changed in place, and a table of the other kind stops the run.",
    ),
    Capability("APPEND", SUPPORTED, "mode", "`append` inserts every row, matching columns by name.", mode(Mode.APPEND)),
    Capability(
        "OVERWRITE",
        WARNING,
        "mode",
        "`overwrite` replaces all rows, or those of its window, in one transaction; grants and policies stay. An empty "
        "batch stops the run, unless it is for a window or `allow_empty_overwrite` is set.",
        mode(Mode.OVERWRITE),
    ),
    Capability(
        "OVERWRITE_OF_PARTIAL_SOURCE",
        UNSUPPORTED,
        "mode",
        "An overwrite would delete the rows that this run does not read. Use `append` or `upsert`, or "
        "read the whole source.",
        find=_partial_overwrite,
    ),
    Capability(
        "UPSERT", SUPPORTED, "mode merge_keys", "`upsert` updates matched keys and inserts the rest.", mode(Mode.UPSERT)
    ),
    Capability(
        "CHANGE_FEED",
        SUPPORTED,
        _FEED_FIELDS,
        "Each key of an `upsert` holds its event with the highest sequence, or is gone if that is a delete.",
    ),
    Capability(
        "CHANGE_FEED_EXCLUSIONS",
        SUPPORTED,
        "hash_exclude_columns",
        "Events of a change feed that differ only in these columns are deliveries of one event.",
        lambda contract: contract.snowflake.sequence_by,
    ),
    Capability(
        "CHANGE_FEED_INVALID",
        UNSUPPORTED,
        _FEED_FIELDS,
        "A change feed is an `upsert` with `sequence_by`, whose deletes are rows that match `delete_when`.",
        find=_bad_change_feed,
    ),
    Capability(
        "HASH_DIFF_UPSERT",
        WARNING,
        "mode merge_keys hash_strategy hash_exclude_columns",
        "`hash_diff_upsert` rewrites a row only if a compared column differs. A change in another "
        "column alone is not written.",
        mode(Mode.HASH_DIFF_UPSERT),
    ),
    Capability("HASH_KEYS", SUPPORTED, "hash_keys", "The columns that a hash diff compares.", _lists_hash_keys),
    Capability(
        "MERGE_KEYS_REQUIRED",
        UNSUPPORTED,
        "mode",
        "This mode matches rows by key. Set `merge_keys`.",
        lambda contract: contract.mode.keyed and not contract.merge_keys,
    ),
    Capability(
        "HASH_KEYS_REQUIRED",
        UNSUPPORTED,
        "mode",
        "List the columns to compare in `hash_keys`, or set `hash_strategy: all_columns_except`.",
        lambda contract: _lists_hash_keys(contract) and not contract.hash_keys,
    ),
    Capability(
        "HISTORICAL",
        SUPPORTED,
        f"mode merge_keys scd2_change_columns {_HISTORY_FIELDS}",
        "`historical` keeps each version of a key, in validity windows that never overlap.",
        mode(Mode.HISTORICAL),
    ),
    Capability(
        "HISTORY_COLUMNS",
        SUPPORTED,
        "extensions.snowflake.history_columns",
        "Names the history's own columns. `dbt` gives those of a dbt snapshot.",
        mode(Mode.HISTORICAL),
    ),
    Capability(
        "HISTORY_EXCLUSIONS",
        SUPPORTED,
        "hash_exclude_columns",
        "Without `scd2_change_columns`, a change in any column but these opens a version.",
        lambda contract: contract.mode is Mode.HISTORICAL and not contract.scd2_change_columns,
    ),
    Capability(
        "HISTORICAL_POLICIES_UNDECLARED",
        REVIEW,
        " ".join(_HISTORY_POLICIES),
        "History depends on how late rows, deletes and effective dates are treated. Declare all three; "
        '`scd2_apply_as_deletes: "FALSE"` says that there are no deletes.',
        find=_undeclared_history_policies,
    ),
    Capability(
        "SCD2_SEQUENCE_BY_REQUIRED",
        UNSUPPORTED,
        "scd2_late_arriving_policy",
        "`ignore` and `reject` must be able to tell that a row is late. Set `scd2_sequence_by`.",
        lambda contract: contract.mode is Mode.HISTORICAL and not contract.scd2_sequence_by,
    ),
    Capability(
        "SCD2_FIELDS_ON_NON_SCD2_MODE",
        UNSUPPORTED,
        _HISTORY_FIELDS,
        "Only `mode: historical` keeps history. Change the mode, or remove the field.",
        lambda contract: contract.mode is not Mode.HISTORICAL,
    ),
    Capability(
        "SNAPSHOT_RECONCILE_SOFT_DELETE",
        WARNING,
        "mode merge_keys extensions.snowflake.{allow_empty_snapshot,max_delete_ratio}",
        "Every key that a snapshot lacks is marked deleted. Set `extensions.snowflake.max_delete_ratio` to stop a "
        "run whose source was cut short.",
        mode(Mode.SNAPSHOT),
    ),
    Capability(
        "INCOMPLETE_INPUT",
        WARNING,
        "extensions.snowflake.allow_incomplete_input",
        "Rows of an empty or rejected file, and rejected rows, count as deleted at the source.",
        mode(Mode.OVERWRITE, Mode.SNAPSHOT),
    ),
    Capability(
        "SOURCE_COMPLETE",
        SUPPORTED,
        "source.read.{source_complete,full_snapshot}",
        "States that each run reads the whole source. A snapshot needs it.",
    ),
    Capability(
        "SNAPSHOT_SOURCE_COMPLETE_REQUIRED",
        UNSUPPORTED,
        "mode",
        "A snapshot needs the whole source on every run. If that is so, set `source.read.source_complete: true`.",
        lambda contract: contract.mode is Mode.SNAPSHOT and not (contract.source.complete or contract.finds_deletes),
    ),
    Capability(
        "SNAPSHOT_OF_PARTIAL_SOURCE",
        UNSUPPORTED,
        "mode",
        "A snapshot would mark every unread row as deleted. Read the whole source, or use `upsert`.",
        find=_partial_snapshot,
    ),
    Capability(
        "CUSTOM_MODE",
        UNSUPPORTED,
        "mode",
        "A `custom:` mode names another adapter's code. Choose one of the six modes.",
        lambda contract: contract.mode.custom,
    ),
    Capability(
        "SCHEMA_POLICY",
        SUPPORTED,
        "schema_policy",
        "`strict` refuses any drift. `permissive` adds new columns and tolerates missing ones.",
        lambda contract: contract.schema_policy != "additive_only",
    ),
    Capability(
        "ADDITIVE_SCHEMA",
        WARNING,
        "schema_policy",
        "`additive_only` adds new columns as nullable, with the batch's types. Use `transform.cast` to choose them.",
        lambda contract: contract.schema_policy == "additive_only",
    ),
    # Only a run can see that a type changed, so the planner never finds this; the row lets `reviewed` name it.
    Capability(
        "TYPE_WIDENING",
        REVIEW,
        "schema_policy",
        "A run that needs a wider column type stops and shows the DDL. Once this code is reviewed, it applies the "
        "widenings that lose nothing.",
        find=lambda contract, environment: (),
    ),
    no_effect(
        "merge_keys hash_keys hash_strategy hash_exclude_columns scd2_change_columns",
        "This mode, with these compared columns, does not use the field. Remove it, or change the mode.",
    ),
    no_effect(
        "extensions.snowflake.{allow_empty_snapshot,max_delete_ratio}",
        "Only a snapshot uses the field, or a database source with `apply_deletes`. Remove it.",
    ),
    no_effect("extensions.snowflake.history_columns", "Only `historical` uses the field. Remove it."),
    no_effect("extensions.snowflake.allow_incomplete_input", "This mode deletes no row for being absent. Remove it."),
)
