"""Python functions called from DuckDB's SQL, for what that SQL says badly. They take and give text."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import duckdb

from .. import errors

_FUNCTIONS: dict[str, tuple[Callable[..., object], bool]] = {}


def python(function: Callable[..., object], *operands: str, takes_nulls: bool = False, **options: Hashable) -> str:
    """SQL for ``str(function(*operands, **options))``. Unless it ``takes_nulls``, a NULL operand gives NULL."""
    name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}.{hash(tuple(options.items())):x}"
    _FUNCTIONS[name] = partial(function, **options), takes_nulls
    return f"python('{name}', [{', '.join(f'({operand})::VARCHAR' for operand in operands)}])"


def _call(name: str, operands: list[str | None]) -> str | None:
    function, takes_nulls = _FUNCTIONS[name]
    if not takes_nulls and None in operands:
        return None
    try:
        result = function(*operands)
    except errors.SqlError as error:
        raise ValueError(errors.encoded(error)) from None
    return None if result is None else str(result)


def install(storage: duckdb.DuckDBPyConnection) -> None:
    create: Any = storage.create_function
    create("python", _call, ["VARCHAR", "VARCHAR[]"], "VARCHAR", null_handling="special")
