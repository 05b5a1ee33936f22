"""Tables as Airflow Assets. Producers and consumers both build the URI here, so they cannot spell it differently."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from urllib.parse import quote

from airflow.providers.common.compat.sdk import Asset, conf

from .contracts.graph import GraphStep
from .contracts.vocabulary import TableName
from .errors import ContractError
from .provider_info import CONFIG_SECTION
from .sql.quoting import split_name, unquote

# Stands for a database or schema that a name leaves to the connection, which DAG parsing does not open.
UNSTATED = "-"


def table_asset(*name: str, account: str | None = None, snowflake_conn_id: str = "snowflake_default") -> Asset:
    """The Asset that a run task updates when it changes a table, whatever the letter case of the name.

    :param name: `database.schema.table`, whole or in parts, with as many parts as the producing contract gives.
    :param account: The URI's host. By default the option `[contractforge_snowflake] account`, else the connection id.
    :param snowflake_conn_id: The producing task's connection.
    """
    if not 0 < len(name) <= 3 or not all(isinstance(part, str) and part for part in name):
        raise ContractError(f"table_asset takes a name such as 'analytics.bronze.orders', not {name!r}.")
    return TableAssets(account, snowflake_conn_id).of(split_name(name[0]) if len(name) == 1 else name)


class TableAssets:
    """The Assets of one account's tables. Each is built once, however many tasks name it."""

    def __init__(self, account: str | None, snowflake_conn_id: str) -> None:
        host = account or conf.get(CONFIG_SECTION, "account", fallback=None) or snowflake_conn_id
        self._prefix = f"snowflake://{quote(host.lower(), safe='')}/"
        self._built: dict[tuple[str, ...], Asset] = {}

    def of(self, parts: Sequence[str | None]) -> Asset:
        complete = (None,) * (3 - len(parts)) + tuple(parts)
        key = tuple(unquote(part).upper() if part else UNSTATED for part in complete)
        if key not in self._built:
            self._built[key] = Asset(uri=self._prefix + "/".join(quote(part, safe="") for part in key))
        return self._built[key]

    def of_step(self, step: GraphStep) -> tuple[list[Asset], Asset]:
        """A step's sources and its target."""
        return self.of_sources(step.source_table, step.references), self.of(step.target)

    def of_sources(self, table: str | None, references: Iterable[TableName]) -> list[Asset]:
        names: list[Sequence[str | None]] = list(references)
        # The task says what is wrong with such a name when it runs, and with its file and line.
        with suppress(ContractError):
            names += [split_name(table)] if table else []
        return list({asset.uri: asset for asset in map(self.of, names)}.values())
