"""From an HTTP source to a feed: download every page to a stage, then load that like any staged files."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing

from ...contracts import Mode
from ...contracts.http import HttpSettings
from ...errors import SourceError
from ...sql.file_options import declared_schema
from ...sql.http_options import download_options
from ...sql.quoting import new_name, quote, unquote
from ...sql.types import Column, DataType
from ..context import Run, digest
from ..feed import Feed
from ..files import load_files
from .calls import Endpoint
from .client import Client
from .documents import SCALAR_COLUMN
from .network import operator_consents
from .pages import PAGE_NUMBER, PageReader
from .paging import Pager
from .spool import Spool

# What the last run's records had: each column's name and type.
_Known = dict[str, str]


def open_http(run: Run, existing: Sequence[Column] | None) -> Feed:
    """The feed of a rest_api or http_file source. `existing` are the target's columns."""
    source = run.contract.source
    settings = HttpSettings.model_validate(HttpSettings.fields_of(source))
    options = download_options(settings, source.options)
    data_format = "csv" if settings.format == "csv" and not settings.raw else "jsonl"
    memory: dict[str, _Known] = run.state.memory.setdefault("downloaded", {})
    key = digest([source.http_url, source.response])
    known = memory.get(key, {})
    client = Client(settings.limits, allow_private=run.contract.snowflake.allow_private_network or operator_consents())
    with closing(client), Spool(run, data_format) as spool:
        endpoint = Endpoint(run, settings, client, numeric_watermark=not _watermark_is_text(run, known))
        reader, pager = (
            PageReader(settings, options, spool, _text_column(run, settings)),
            Pager(run, settings, endpoint),
        )
        pager.read_all(reader.take)
        spool.send()
    inputs = [endpoint.first.label]
    if spool.records and data_format != "csv" and not reader.seen:
        raise SourceError(f"Every record of {inputs[0]} is an empty object. Check source.response.records_path.")
    if spool.stage is None:
        feed = _without_records(run, existing, known, inputs)
    else:
        passed = options.model_dump(include=options.model_fields_set - {"encoding", "multi_line"})
        passed |= {} if data_format == "csv" else {"by_name": True}
        types = _types(run, reader, known) if reader.seen else None
        feed = load_files(run, existing, spool.stage, data_format, passed, inputs=inputs, types=types)
        memory[key] = {column.name: str(column.type) for column in feed.columns or ()}
    feed.volatile |= {PAGE_NUMBER.upper()} if settings.raw else set()
    feed.metrics |= {"requests": client.requests, "pages": pager.pages, "bytes": pager.bytes, "records": spool.records}
    return feed


def _text_column(run: Run, settings: HttpSettings) -> str:
    if settings.raw:
        return settings.response.raw_column or "raw_response"
    return settings.response.raw_column or next(iter(declared_schema(run.contract.source)), SCALAR_COLUMN)


def _watermark_is_text(run: Run, known: _Known) -> bool:
    watermark = run.contract.watermark
    return bool(watermark and known.get(new_name(watermark.columns[0])) == "VARCHAR")


def _types(run: Run, reader: PageReader, known: _Known) -> dict[str, DataType | None]:
    """JSON often leaves out its nulls, so a key of earlier runs stays a column, unless the contract demands the key."""
    earlier = {name.upper(): DataType.parse(type_) for name, type_ in known.items()}
    types: dict[str, DataType | None] = {
        key: seen.column_type(earlier.get(key.upper()), fractions_as_float=True)
        if seen.kinds
        else earlier.get(key.upper())
        for key, seen in reader.seen.items()
    }
    if run.contract.schema_policy == "strict":
        return types
    present = {unquote(name).upper() for name in (*types, *run.contract.quality_rules.required_columns)}
    return types | {name: earlier[name.upper()] for name in known if name.upper() not in present}


def _without_records(run: Run, existing: Sequence[Column] | None, known: _Known, inputs: list[str]) -> Feed:
    """An empty batch, which rules and an overwrite still act on. It takes columns, which no record has shown."""
    contract = run.contract
    types = {new_name(name): type_ for name, type_ in declared_schema(contract.source).items()}
    types = {name: DataType.parse(type_) for name, type_ in known.items()} or types
    if types:
        nulls = ", ".join(f"CAST(NULL AS {type_}) AS {quote(name)}" for name, type_ in types.items())
        return Feed(f"SELECT {nulls} WHERE FALSE", inputs, [Column(*column) for column in types.items()])
    replaces = existing is not None and contract.mode in (Mode.OVERWRITE, Mode.SNAPSHOT)
    if replaces or contract.quality_rules.min_rows:
        raise SourceError(
            f"{inputs[0]} gave no records, and no earlier run has shown their columns. To load this as an empty batch, "
            "declare them in source.read.schema."
        )
    return Feed(None, inputs)
