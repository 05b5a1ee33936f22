"""Tables, queries, streams and watermarks, and the sources that only other platforms read."""

from __future__ import annotations

from ...contracts import Contract, Environment
from ...contracts.faults import suggestion
from ...contracts.kinds import SOURCE_TYPES
from ...contracts.vocabulary import SECRET_REF
from ...contracts.watermark import WATERMARK_KEYS
from ..capability import REVIEW, SUPPORTED, UNSUPPORTED, WARNING, Capability, Hits, kind, no_effect

_NAMED = "source.{type,table,ref,table_ref}"
_WATERMARK = ",".join(key for keys in WATERMARK_KEYS.values() for key in keys)
_LAND_FIRST = "then read the table or the stage that it fills."


def _unnamed_table(contract: Contract, _: Environment) -> Hits:
    source = contract.source
    if source.traits.names_table and not (source.table or source.reference):
        yield "source.table", ""


def _unknown_type(contract: Contract, _: Environment) -> Hits:
    source = contract.source
    if source.kind not in SOURCE_TYPES:
        yield "source", f"Unknown type {source.kind!r}; {suggestion(source.kind, SOURCE_TYPES)}"


def _secret_in_sql(contract: Contract, _: Environment) -> Hits:
    source = contract.source
    if source.kind in SOURCE_TYPES and not source.traits.external:
        for name in ("table", "query", "path", "options"):
            if SECRET_REF.search(str(getattr(source, name))):
                yield f"source.{name}", ""


def _composite_watermark_settings(contract: Contract, _: Environment) -> Hits:
    mark = contract.watermark
    if mark and len(mark.columns) > 1 and mark.lookback is not None:
        yield "source.watermark.lookback", ""


ROWS = (
    Capability(
        "SOURCE_DESCRIPTION",
        SUPPORTED,
        "source.{name,system,intent,connector,connection,connection_path}",
        "Names the source in evidence. `intent: file_stream` makes staged files or object storage incremental. "
        "A connection file is merged in when the contract is loaded.",
    ),
    Capability("TABLE_SOURCE", SUPPORTED, _NAMED, "`table` and `view` read every column.", kind("table", "view")),
    Capability(
        "SQL_SOURCE",
        WARNING,
        "source.{type,query}",
        "The query is sent as written, so it must be in Snowflake's dialect.",
        kind("sql"),
    ),
    Capability(
        "ICEBERG_SOURCE",
        WARNING,
        _NAMED,
        "An `iceberg_table` is read as Snowflake last saw it. Keep its metadata refreshed.",
        kind("iceberg_table"),
    ),
    Capability(
        "DELTA_SHARE_SOURCE",
        WARNING,
        _NAMED,
        "A `delta_share` is read as the table that it appears as in Snowflake. Mount the share first.",
        kind("delta_share"),
    ),
    Capability(
        "NATIVE_PASSTHROUGH_SOURCE",
        WARNING,
        _NAMED,
        "A `native_passthrough` is read as the table that the connector fills. Evidence starts at that table: "
        "watch the connector's own lag and failures separately.",
        kind("native_passthrough"),
    ),
    Capability(
        "SOURCE_TABLE_REQUIRED",
        UNSUPPORTED,
        "source.table",
        "This source is read as the table that it appears as in Snowflake. Name that table.",
        find=_unnamed_table,
    ),
    Capability(
        "STREAM_SOURCE",
        REVIEW,
        "source.{type,table}",
        "A `stream` is consumed when the write commits. Check that nothing else consumes it, and that runs come "
        "often enough that it never goes stale.",
        kind("stream"),
    ),
    Capability(
        "STREAM_DELETES",
        SUPPORTED,
        "source.read.apply_deletes",
        "With a `stream` and a keyed mode, a key deleted at the source is deleted in the target, or closed in history.",
        lambda contract: contract.source.kind == "stream" and contract.mode.keyed,
    ),
    Capability(
        "WATERMARK",
        WARNING,
        f"watermark_columns source.{{watermark,incremental}}.{{{_WATERMARK}}}",
        "Rows that arrive with a value below the stored one are not loaded. Set `lookback` if the source commits late.",
    ),
    Capability(
        "COMPOSITE_WATERMARK_LOOKBACK",
        UNSUPPORTED,
        "source.watermark.lookback",
        "A lookback is measured on one column. Use a single watermark column, or remove it.",
        find=_composite_watermark_settings,
    ),
    Capability(
        "SOURCE_STATE_LOCATION",
        REVIEW,
        "source.{progress_location,checkpoint_location,schema_tracking_location}",
        "Progress and schemas are kept in the evidence tables, and this location is never read: the first run "
        "starts from the beginning. Accept that, or remove the field.",
    ),
    Capability(
        "SECRET_IN_SQL",
        UNSUPPORTED,
        "source.{table,query,path,options}",
        "A secret here would be written into SQL and query history. Use a storage integration or a Snowflake secret.",
        find=_secret_in_sql,
    ),
    Capability(
        "JDBC_SOURCE",
        UNSUPPORTED,
        "source",
        f"There is no reader for `db2`, `snowflake_jdbc` or `bigquery_jdbc`. Use a transfer operator, {_LAND_FIRST}",
        kind("db2"),
    ),
    Capability(
        "KAFKA_SOURCE",
        UNSUPPORTED,
        "source",
        f"Kafka offsets cannot be replayed in SQL. Run the Snowflake Connector for Kafka, {_LAND_FIRST}",
        kind("kafka"),
    ),
    Capability(
        "EVENTHUBS_SOURCE",
        UNSUPPORTED,
        "source",
        f"Event Hubs offsets cannot be replayed in SQL. Use Event Hubs Capture or Snowpipe Streaming, {_LAND_FIRST}",
        kind("eventhubs"),
    ),
    Capability(
        "DELTA_SOURCE",
        UNSUPPORTED,
        "source",
        "Reading a Delta table's files would ignore its log. Create an Iceberg table over them in Snowflake, and "
        "read it with `type: iceberg_table`.",
        kind("delta", "delta_table"),
    ),
    Capability(
        "CUSTOM_TRANSFORM_SOURCE",
        UNSUPPORTED,
        "source",
        f"A `custom_transform` runs code outside the contract. Run that code in a task before this one, {_LAND_FIRST}",
        kind("custom_transform"),
    ),
    Capability(
        "UNKNOWN_SOURCE",
        UNSUPPORTED,
        "source.type",
        "For a system that is not listed here, land its data in a table or a stage and read that.",
        find=_unknown_type,
    ),
    no_effect(
        "source.{host,port,database,protocol,mode,uri,url,account_url,container,mailbox,site,drive,environment_url} "
        "source.{entity,index,collection,object,provider,profile_file,connection_string,event_hub_name} "
        "source.{bootstrap_servers,topic,topics,assign,starting_offsets,ending_offsets,starting_timestamp} "
        "source.{ending_timestamp,max_offsets_per_trigger,starting_position,ending_position,max_events_per_trigger} "
        "source.{trigger,format,inputs,expand,orderby} source.read.{fetchsize,partition_column,lower_bound} "
        "source.read.{upper_bound,num_partitions}",
        "This type of source does not use the field. Remove it.",
    ),
    no_effect(
        "source.{request,auth,pagination,response}",
        "This type of source does not use the field. Remove it.",
        lambda contract: contract.source.traits.reader != "http",
    ),
    no_effect(
        "source.{read.columns,read.schema,options.schema,schema_hints}",
        "Column types come from the source here. To set them, use `transform.cast`.",
    ),
)
