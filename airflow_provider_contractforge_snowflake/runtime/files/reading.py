"""From a contract's file source to a feed: choose the files, land them, check every row, and say what was left out."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ...contracts.vocabulary import RESERVED_COLUMNS
from ...errors import ContractError, SourceError
from ...sql import files as sql
from ...sql.file_options import FORMAT_TYPES, FileOptions, declared_schema, options_of
from ...sql.fragments import embed, is_volatile
from ...sql.quoting import Table, new_name, quote, unquote
from ...sql.relation import all_of
from ...sql.types import Column, DataType
from ..context import Run
from ..feed import Feed
from .columns import Typed, type_columns
from .delimited import read_delimited
from .landing import Landing, Rejection
from .ledger import Ledger, require_no_pipe
from .places import File, Place, find_place, inherited_format, list_files
from .structured import read_structured

_SHOWN_REJECTIONS = 5


def open_files(run: Run, existing: Sequence[Column] | None) -> Feed:
    """The feed of a staged_files, object_storage or incremental_files source. `existing` are the target's columns."""
    source = run.contract.source
    options = FileOptions.of(options_of(source))
    place = find_place(run, options)
    data_format, options = _settle_format(run, place, source.data_format, options)
    files, idle = list_files(run, place, options)
    if source.kind != "incremental_files":
        feed = _read(Landing(run, place, files, data_format, options), existing, idle)[0]
        return _require_records(run, feed, options)
    require_no_pipe(run)
    ledger = Ledger(run)
    new = ledger.new_among(files, options.on_changed_file)
    feed, loaded = _read(Landing(run, place, new, data_format, options), existing, idle)
    feed.metrics["files_loaded_before"] = len(files) - len(new)
    feed.record = partial(ledger.record, loaded, place.shown, feed.metrics)
    return feed


def load_files(
    run: Run,
    existing: Sequence[Column] | None,
    stage: Table,
    data_format: str,
    options: Mapping[str, Any],
    *,
    inputs: list[str],
    types: Mapping[str, DataType | None] | None = None,
) -> Feed:
    """The feed of every file on an internal stage that the run has filled itself.

    :param existing: The target's columns, or None if there is no target.
    :param options: As in `source.options` of a file source.
    :param inputs: Where the files came from, for lineage and for messages.
    :param types: The type of each key of JSON records (None if it holds only nulls), if the caller has seen them all.
    """
    place = Place(f"@{stage}", "", ", ".join(inputs))
    data_format, settled = _settle_format(run, place, data_format, FileOptions.of(options))
    files, idle = list_files(run, place, settled)
    feed = _read(Landing(run, place, files, data_format, settled, types), existing, idle)[0]
    return replace(_require_records(run, feed, settled), inputs=inputs)


def _settle_format(run: Run, place: Place, data_format: str | None, options: FileOptions) -> tuple[str, FileOptions]:
    inherited = inherited_format(run, place, options)
    type_ = str(inherited.get("TYPE") or options.type or "CSV").upper()
    data_format = data_format or type_.lower()
    if data_format not in FORMAT_TYPES:
        raise ContractError(f"{data_format} files are not read: use one of {', '.join(FORMAT_TYPES)}.")
    options.check(data_format)
    if options.by_name is None and not options.expressions and (options.typing or options.null_values):
        options = options.model_copy(update={"by_name": True})
    if inherited and type_ == FORMAT_TYPES[data_format]:
        return data_format, options.over(inherited, with_columns=bool(declared_schema(run.contract.source)))
    if options.file_format:
        raise ContractError(f"{options.file_format} is a {type_} format, and source.format is {data_format}.")
    return data_format, options


def _require_records(run: Run, feed: Feed, options: FileOptions) -> Feed:
    if feed.sql is None:
        place = feed.inputs[0]
        found = f"The files at {place} hold no records." if feed.metrics["files"] else f"There is no file at {place}."
        if idle := feed.metrics.get("files_without_data"):
            found += f" {idle} that are empty or only markers were passed over."
        if not options.allow_no_files:
            raise SourceError(
                f"{found} A path names one file or one folder, in its letter case and without wildcards (those go in "
                "source.options.glob or pattern). If this is normal, set source.options.allow_no_files: true."
            )
        run.warn("NO_FILES", f"{found} The target is left as it is.")
    return feed


def _read(landing: Landing, existing: Sequence[Column] | None, idle: list[File]) -> tuple[Feed, list[File]]:
    """The feed, and the files whose rows are in it."""
    run, files, is_json = landing.run, landing.files, FORMAT_TYPES[landing.data_format] == "JSON"
    feed = Feed(
        None, [landing.place.shown], metrics={"files": 0, **({"files_without_data": len(idle)} if idle else {})}
    )
    if not files:
        return feed, []
    schema = declared_schema(run.contract.source)
    if FORMAT_TYPES[landing.data_format] == "CSV":
        target = [column.name for column in existing or () if column.name.lower() not in RESERVED_COLUMNS]
        records = read_delimited(landing, list(schema), target)
    else:
        records = read_structured(landing, list(schema), existing)
    present = {one.name.upper() for one in records.fields}
    if present and (unread := [name for name in schema if unquote(name).upper() not in present]):
        raise SourceError(f"source.read.schema declares {unread[0]}, which is not a field that is read by name.")
    typed = type_columns(landing, records, schema, existing)
    checked = sql.with_faults(typed.source, [condition for condition, *_ in typed.checks])
    good, blank, landed_as = _census(landing, typed, checked)
    dropped = _tolerate(landing, good, feed.metrics)
    kept = [file for file in files if file not in dropped]
    feed.metrics |= {"files": len(kept), "file_bytes": sum(file.size for file in kept)}
    feed.metrics |= {"file_rows": sum(good[file] for file in kept), **({"blank_rows": blank} if blank else {})}
    if typed.columns and (feed.metrics["file_rows"] or not is_json or schema or landing.json_types):
        left_out = [landed_as[file] for file in files if file in dropped and file in landed_as]
        condition = all_of(
            f"{sql.FAULT} IS NULL" if blank or landing.rejections else "TRUE",
            f"NOT {sql.among(left_out)}" if left_out else "TRUE",
        )
        _project(run, feed, landing, typed, typed.source if condition == "TRUE" else checked, condition)
    return feed, kept


def _census(landing: Landing, typed: Typed, checked: str) -> tuple[Counter[File], int, dict[File, str]]:
    """Each file's good rows, the blank rows, and each file's name in the landing table. Bad rows are rejected."""
    private, readable = landing.run.private, set(landing.readable)
    samples = {number: text for number, (_, _, text) in enumerate(typed.checks) if text and not private}
    good: Counter[File] = Counter()
    blank, landed_as = 0, {}
    for name, fault, count, first, sample in landing.run.session.execute(sql.census(checked, samples)).rows:
        file = landing.file(name)
        landed_as[file] = name
        if fault is None:
            good[file] = count
        elif fault == 0:
            blank += count
        elif file in readable:
            reason = typed.checks[fault][1].replace("{}", "" if sample is None else f" {sample!r}", 1)
            landing.rejections.append(Rejection(file, first + landing.offsets.get(file, 0), count, reason))
    return good, blank, landed_as


def _tolerate(landing: Landing, good: Counter[File], metrics: dict[str, Any]) -> set[File]:
    """The files to leave out whole. Fails unless the contract allows for all that was rejected."""
    options, rejections = landing.options, landing.rejections
    if not rejections:
        return set()
    bad: Counter[File] = Counter()
    for rejection in rejections:
        bad[rejection.file] += rejection.rows
    policy = options.on_error or ("skip_file" if options.max_rejected_files and not options.max_rejected_rows else "")
    dropped = {rejection.file for rejection in rejections if rejection.whole}
    if limit := re.fullmatch(r"skip_file_?(\d*)(%?)", policy):
        number = int(limit[1] or 1)
        dropped |= {
            file
            for file, count in bad.items()
            if (100 * count > number * (count + good[file]) if limit[2] else count >= number)
        }
    rows = sum(count for file, count in bad.items() if file not in dropped)
    shown = [str(rejection) for rejection in rejections[:_SHOWN_REJECTIONS]]
    counts = [f"{len(dropped)} of {len(landing.files)} files"] * bool(dropped) + [f"{rows} of the rows"] * bool(rows)
    found = "\n".join([f"{' and '.join(counts)} at {landing.place.shown} cannot be loaded.", *shown])
    if len(dropped) > options.max_rejected_files or rows > options.max_rejected_rows:
        needed = "max_rejected_files" if len(dropped) > options.max_rejected_files else "max_rejected_rows"
        raise SourceError(f"{found}\nTo load the rest without them, raise source.options.{needed}.")
    # An incremental load of nothing takes nothing away.
    if landing.run.contract.source.kind != "incremental_files" and not good.keys() - dropped:
        raise SourceError(f"{found}\nNo row is left to load.")
    landing.run.warn("FILES_REJECTED", found)
    metrics |= {"files_rejected": len(dropped), "rows_rejected": rows, "rejections": shown}
    return dropped


def _project(run: Run, feed: Feed, landing: Landing, typed: Typed, source: str, condition: str) -> None:
    options = landing.options
    extra = {new_name(name): kind for name, kind in options.metadata_columns.items()}
    if taken := {name.upper() for name in extra} & {name.upper() for name in (*typed.values, *options.expressions)}:
        raise SourceError(f"The files have a column {min(taken)} of their own: rename it in metadata_columns.")
    feed.volatile = {name.upper() for name, kind in extra.items() if kind == "start_scan_time"}
    if not options.expressions:
        values = typed.values | {name: sql.metadata_column(kind) for name, kind in extra.items()}
        feed.sql = sql.select(values, source, condition)
        feed.columns = [*typed.columns, *(Column(name, sql.METADATA_TYPES[kind]) for name, kind in extra.items())]
        return
    # `$1` is the first column of a subquery as well as the first field of a file, so the author's SQL stays as it is.
    metadata = {f"METADATA${kind.upper()}": sql.metadata_column(kind) for kind in landing.metadata}
    given = {new_name(name): run.fill_sql(text) for name, text in options.expressions.items()}
    items = [f"{embed(text)} AS {quote(name)}" for name, text in given.items()]
    items += [f"{quote(f'METADATA${kind.upper()}')} AS {quote(name)}" for name, kind in extra.items()]
    alias = re.search(r"(?i)\b([a-z_]\w*)\.(\$\d|METADATA\$)", " ".join(given.values()))
    fields = sql.select(typed.values | metadata, source, condition)
    feed.sql = f"SELECT {', '.join(items)} FROM ({fields}) AS {quote(new_name(alias[1]) if alias else 'T')}"
    feed.volatile |= {name.upper() for name, text in given.items() if is_volatile(text) or "START_SCAN" in text.upper()}
    feed.informative = {name.upper() for name, text in given.items() if re.search(r"\$\d", text)}
