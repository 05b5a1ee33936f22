"""Which rows a contract picks, and what the run's data interval has to do with it."""

from __future__ import annotations

from collections.abc import Iterator

from ..contracts import Contract
from . import fragments
from .quoting import unquote

INTERVAL_STARTS = {"data_interval_start", "logical_date", "ds"}
INTERVAL_PARAMETERS = INTERVAL_STARTS | {"data_interval_end"}


def _query(contract: Contract) -> str:
    return contract.source.query or "" if contract.source.kind == "sql" else ""


def _places(contract: Contract) -> list[object]:
    source = contract.source
    body = [source.request[key] for key in ("json", "body") if source.request.get(key)]
    return [source.path, source.options.get("pattern"), source.http_url, source.request.get("params"), *body]


def selecting_text(contract: Contract) -> str:
    """The parts of the contract that decide which rows it reads, with their placeholders."""
    clauses = _query(contract) and fragments.row_selection(_query(contract))
    return "\n".join(str(part or "") for part in (clauses, contract.filter_expression, *_places(contract)))


def intervals_not_on(contract: Contract, column: str) -> Iterator[tuple[str, str]]:
    """Each field and parameter by which the interval picks rows on something other than the column."""
    for name in sorted(fragments.parameters_in(selecting_text(contract)) & INTERVAL_PARAMETERS):
        for field, sql in (("source.query", _query(contract)), ("filter_expression", contract.filter_expression)):
            if sql and not fragments.picks_only_by(sql, name, unquote(column).upper()):
                yield field, name
        if name in fragments.parameters_in(str(_places(contract))):
            yield "source", name
