"""Which policies a table has, where no load's profile has found out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..errors import SnowflakeError
from ..session import Session
from ..sql.quoting import Table
from ..sql.types import Column
from .actual import read_actual
from .visibility import may_have_row_policy


class Protection(NamedTuple):
    """The masked columns, those masked through a tag included, and whether there is a row access policy."""

    masked: set[str]
    filtered: bool
    # Snowflake would not list the policies.
    unread: bool = False


def read_protection(session: Session, table: Table, columns: Sequence[Column]) -> Protection:
    actual = read_actual(session, table, ["policies"])
    masked = {column.name for column in columns if column.policy} | actual.masks.keys()
    return Protection(masked, actual.row_filter is not None or may_have_row_policy(session, table), bool(actual.unread))


def may_be_protected(session: Session, table: Table) -> bool:
    """For a run that failed before its profile could find a row filter, or a mask that comes with a tag."""
    try:
        return may_have_row_policy(session, table) or bool(read_actual(session, table, ["policies"]).masks)
    except SnowflakeError:
        return True
