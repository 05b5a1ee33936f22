"""Operational databases."""

from __future__ import annotations

import re

from ...contracts import Contract, Environment
from ...contracts.database import name_parts, parse_url, query_of, table_of, url_of
from ...contracts.vocabulary import SECRET_REF, fold
from ...errors import ContractError
from ...sql.fragments import PLACEHOLDER
from ...sql.selection import INTERVAL_PARAMETERS, selecting_parameters
from ..capability import SUPPORTED, UNSUPPORTED, WARNING, Capability, Hits, no_effect, read_by

_is_database = read_by("database")


def _bad_settings(contract: Contract, _: Environment) -> Hits:
    source, url = contract.source, url_of(contract.source)
    if not _is_database(contract):
        return
    if source.connection and (url or source.auth):
        yield "source.connection", "An Airflow connection has its own address and login: remove `url` and `auth`."
    if sum(map(bool, (source.table, source.query, *map(source.options.get, ("dbtable", "query"))))) > 1:
        yield "source.query", "Give either a table or a query."
    if fold(source.auth.get("type") or "basic") not in ("none", "basic", "username_password"):
        yield "source.auth.type", "Only `basic` is known. For an IAM login, use an Airflow connection."
    if PLACEHOLDER.search(url or ""):
        yield "source.url", "A run's parameter may not choose the database."
    if re.search(r"\{\{\s*(secret|table_ref)\s*:", f"{table_of(source)} {query_of(source)}"):
        yield "source.query" if source.query else "source.table", "Only `{{ param:name }}` is filled in here."
    try:
        field = "source.url"
        if url and "{{" not in url:
            parse_url(url)
        field = "source.table"
        name_parts(PLACEHOLDER.sub("x", table_of(source) or "x"))
    except ContractError as error:
        yield field, str(error)


def _written_password(contract: Contract, _: Environment) -> Hits:
    url = SECRET_REF.sub("", url_of(contract.source) or "")
    if _is_database(contract) and re.search(r"(?i)://[^/:;]*:[^@;]+@|(password|pwd)=[^&;]|thin:[^/@]+/[^@]", url):
        yield "source.url", ""


def _incomplete_keys(contract: Contract, _: Environment) -> Hits:
    if not contract.finds_deletes:
        return
    if contract.execution.slicing or selecting_parameters(contract) & INTERVAL_PARAMETERS:
        yield "source.read.apply_deletes", "Each run reads only an interval or a window."
    if contract.effective_shape:
        yield "source.read.apply_deletes", "A shape makes rows that the source's keys do not show."


ROWS = (
    Capability(
        "DATABASE_SOURCE",
        SUPPORTED,
        "source.{type,url,host,port,database,table,query} source.auth.{type,username,password} "
        "source.options.{url,dbtable,query}",
        "`postgres`, `mysql`, `mariadb`, `sqlserver`, `oracle`, `redshift`, `sqlite` and `jdbc` are read by the "
        "worker, in one read-only snapshot. A query is in the database's own dialect.",
        _is_database,
    ),
    Capability(
        "DATABASE_DELETES",
        SUPPORTED,
        "source.read.apply_deletes extensions.snowflake.{allow_empty_snapshot,max_delete_ratio}",
        "With a keyed mode, each run reads the source's keys. One that has gone is deleted, deactivated or closed.",
        lambda contract: _is_database(contract) and contract.mode.keyed and "apply_deletes" in contract.source.read,
    ),
    Capability(
        "DATABASE_DELETES_UNSUPPORTED",
        UNSUPPORTED,
        "source.read.apply_deletes",
        "Keys that were not read would be taken for deleted. Use a watermark, or remove `apply_deletes`.",
        find=_incomplete_keys,
    ),
    Capability(
        "DATABASE_SETTING_INVALID",
        UNSUPPORTED,
        "source.{connection,url,auth,table,query}",
        "The page on databases lists the settings.",
        find=_bad_settings,
    ),
    Capability(
        "PASSWORD_IN_URL",
        WARNING,
        "source.url",
        "A password is written in the contract. Use an Airflow connection, or `auth` with `{{ secret:scope/key }}`.",
        find=_written_password,
    ),
    no_effect(
        "source.options.{driver,fetchsize} source.read.{fetchsize,partition_column,lower_bound,upper_bound} "
        "source.read.num_partitions",
        "A database is read as one stream, without JDBC, in batches that size themselves. Remove it.",
        _is_database,
    ),
)
