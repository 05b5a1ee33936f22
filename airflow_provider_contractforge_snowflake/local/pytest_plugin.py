"""The ``local_snowflake`` fixture."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from . import LocalSnowflake


@pytest.fixture
def local_snowflake() -> Iterator[LocalSnowflake]:
    """A running local Snowflake with an empty account."""
    from . import LocalSnowflake

    with LocalSnowflake() as snowflake:
        yield snowflake
