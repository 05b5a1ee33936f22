"""From an HTTP source to its rows: download every page to a stage, then load that like any staged files."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from ...context import RunContext
from ...contracts.http import HttpSettings
from ...errors import SourceError
from ...sql.file_options import FileOptions, declared_schema
from ...sql.http_options import allowed_options, download_options
from ...sql.quoting import new_name, unquote
from ...sql.types import Column, DataType
from ...state.fingerprints import digest
from ..base import Extract, Reader
from ..files import load_files, sketch_files
from ..files.delimited import header_names
from .calls import Endpoint
from .client import Client
from .documents import SCALAR_COLUMN
from .network import operator_consents
from .pages import PAGE_NUMBER, PageReader
from .paging import Pager
from .spool import Spool

# What the last run's records had: each column's name and type.
_Known = dict[str, str]


class HttpReader(Reader):
    def read(self, existing: Sequence[Column] | None) -> Extract:
        run, source = self.run, self.run.contract.source
        settings = HttpSettings.model_validate(HttpSettings.fields_of(source))
        options = download_options(settings, source.options)
        data_format = "csv" if settings.format == "csv" and not settings.raw else "jsonl"
        key = digest([source.http_url, source.response])
        known = run.state.downloaded.get(key, {})
        allow_private = run.contract.snowflake.allow_private_network or operator_consents()
        with closing(Client(settings.limits, allow_private=allow_private)) as client, Spool(run, data_format) as spool:
            endpoint = Endpoint(run, settings, client, numeric_watermark=not _watermark_is_text(run, known))
            names = header_names(run.contract, options, [column.name for column in existing or ()])
            pages = PageReader(settings, options, spool, _text_column(run, settings), known, names)
            pager = Pager(run, settings, endpoint)
            pager.read_all(pages.take)
            spool.send()
        inputs = [endpoint.first.label]
        if spool.records and data_format != "csv" and not pages.seen:
            raise SourceError(f"Every record of {inputs[0]} is an empty object. Check source.response.records_path.")
        if spool.stage is None:
            extract = _without_records(run, existing, known, inputs)
        else:
            passed = pages.options.model_dump(include=pages.options.model_fields_set - {"encoding", "multi_line"})
            passed |= {} if data_format == "csv" else {"by_name": True}
            types = _types(run, pages, known) if pages.seen else None
            locate = partial(spool.locate, inputs[0])
            extract = load_files(
                run,
                existing,
                spool.stage,
                data_format,
                passed,
                inputs=inputs,
                types=types,
                locate=locate,
                allowed=allowed_options(settings),
            )
            extract = replace(extract, downloaded={key: {one.name: str(one.type) for one in extract.columns or ()}})
        volatile = {*extract.volatile, PAGE_NUMBER.upper()} if settings.raw else extract.volatile
        counts = {"requests": client.requests, "pages": pager.pages, "bytes": pager.bytes, "records": spool.records}
        return replace(extract, volatile=volatile, metrics={**extract.metrics, **counts})

    def sketch(self, columns: list[Column]) -> Extract:
        data_format = self.run.contract.source.data_format or "json"
        return sketch_files(self.run, columns, "@<downloads>", data_format, FileOptions())


def _text_column(run: RunContext, settings: HttpSettings) -> str:
    if settings.raw:
        return settings.response.raw_column or "raw_response"
    return settings.response.raw_column or next(iter(declared_schema(run.contract.source)), SCALAR_COLUMN)


def _watermark_is_text(run: RunContext, known: _Known) -> bool:
    watermark = run.contract.watermark
    return bool(watermark and known.get(new_name(watermark.columns[0])) == "VARCHAR")


def _types(run: RunContext, reader: PageReader, known: _Known) -> dict[str, DataType | None]:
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


def _without_records(run: RunContext, existing: Sequence[Column] | None, known: _Known, inputs: list[str]) -> Extract:
    """An empty batch, which rules and an overwrite still act on. It takes columns, which no record has shown."""
    contract = run.contract
    types = {new_name(name): type_ for name, type_ in declared_schema(contract.source).items()}
    types = {name: DataType.parse(type_) for name, type_ in known.items()} or types
    if types:
        return Extract.empty([Column(*column) for column in types.items()], inputs)
    replaces = existing is not None and contract.mode.traits.replaces
    if replaces or contract.quality_rules.min_rows:
        raise SourceError(
            f"{inputs[0]} gave no records, and no earlier run has shown their columns. To load this as an empty batch, "
            "declare them in source.read.schema."
        )
    return Extract(None, inputs)
