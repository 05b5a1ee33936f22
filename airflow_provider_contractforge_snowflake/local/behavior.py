"""The ways in which Snowflake accounts differ from each other."""

from __future__ import annotations

from dataclasses import dataclass, replace

from . import datatypes as t
from . import errors

# What behavior change 2118 multiplies the default sizes by.
_GROWTH = 8


@dataclass
class Behavior:
    """Either field can be changed at any time.

    :param standard_edition: ACCESS_HISTORY is empty, policies and data metric functions are refused, and Time Travel
        reaches back one day at most.
    :param large_default_sizes: A VARCHAR without a size holds 128 MB and a BINARY 64 MB, as Snowflake has announced.
    """

    standard_edition: bool = False
    large_default_sizes: bool = False

    @property
    def longest_retention(self) -> int:
        return 1 if self.standard_edition else 90

    def require_enterprise(self, feature: str) -> None:
        if self.standard_edition:
            raise errors.SqlError(2, f"Unsupported feature '{feature}'.", "0A000")

    def unsized(self, kind: t.Type) -> t.Type:
        """What a type means when no size was written for it."""
        if self.large_default_sizes and (kind.kind, kind.length) in {(k.kind, k.length) for k in (t.TEXT, t.BINARY)}:
            return replace(kind, length=kind.length * _GROWTH)
        return kind
