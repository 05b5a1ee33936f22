"""Errors with Snowflake's numbers, states and wording."""

from __future__ import annotations

import re

import duckdb

NOT_GROUPED = 979
_RAISED_IN_SQL = re.compile(r"SF(\d+)\|(\w+)\|(.*?)\|FS", re.DOTALL)


class SqlError(Exception):
    """A failed statement, as the client will see it."""

    def __init__(self, errno: int, message: str, state: str = "42000") -> None:
        super().__init__(message)
        self.errno = errno
        self.message = message
        self.state = state


def compilation(errno: int, message: str, state: str = "42000") -> SqlError:
    return SqlError(errno, f"SQL compilation error:\n{message}", state)


def missing(kind: str, name: str) -> SqlError:
    state = "42S02" if kind in {"Object", "Table", "View"} else "02000"
    return compilation(2003, f"{kind} '{name}' does not exist or not authorized.", state)


def exists(name: str) -> SqlError:
    return compilation(2002, f"Object '{name}' already exists.", "42710")


def not_found() -> SqlError:
    """What USE and SHOW say of a missing object."""
    return compilation(2043, "Object does not exist, or operation cannot be performed.", "02000")


def invalid_identifier(name: str) -> SqlError:
    return compilation(904, f"invalid identifier '{name}'")


def syntax(near: str, line: int = 1, position: int = 0) -> SqlError:
    return compilation(1003, f"syntax error line {line} at position {position} unexpected '{near}'.")


def unsupported(feature: str) -> SqlError:
    return SqlError(2, f"Unsupported feature: the local Snowflake does not emulate {feature}.", "0A000")


def not_convertible(source: object, target: object) -> SqlError:
    return compilation(1007, f"invalid type: can not convert a value of type '{source}' to '{target}'", "22023")


def invalid_arguments(function: str, *types: object) -> SqlError:
    listed = ", ".join(map(str, types))
    return compilation(1044, f"Invalid argument types for function '{function}': ({listed})", "42P13")


def cancelled() -> SqlError:
    return SqlError(604, "SQL execution canceled", "57014")


def raising(errno: int, state: str, message: str, value: str = "''") -> str:
    """DuckDB SQL that fails its statement; ``{}`` in the message stands for the SQL text ``value``."""
    before, _, after = message.replace("'", "''").partition("{}")
    return f"error('SF{errno}|{state}|{before}' || {value} || '{after}|FS')"


def encoded(error: SqlError) -> str:
    """Text that carries an error through DuckDB."""
    return f"SF{error.errno}|{error.state}|{error.message}|FS"


def from_duckdb(error: duckdb.Error) -> SqlError:
    text = str(error).split("\n\nLINE ")[0]
    if isinstance(error, duckdb.InvalidInputException) and (raised := _RAISED_IN_SQL.search(text)):
        return SqlError(int(raised[1]), raised[3], raised[2])
    text = text.partition("Error: ")[2] or text
    if isinstance(error, duckdb.InterruptException):
        return cancelled()
    known = {
        "Division by zero": SqlError(100051, "Division by zero", "22012"),
        "More than one row returned": SqlError(90150, "Single-row subquery returns more than one row.", "22000"),
        "cannot contain aggregates": compilation(2035, "Invalid aggregate function in this clause", "42601"),
        "aggregate function calls cannot be nested": compilation(2035, "Aggregate functions cannot be nested", "42601"),
        "cannot contain window functions": compilation(2034, "Window function appears outside of SELECT", "42601"),
        "GROUP BY": compilation(NOT_GROUPED, "a selected column is not a valid group by expression", "42601"),
        "has side effects": unsupported("referring to a random value by its alias in the same SELECT"),
    }
    if found := next((known[words] for words in known if words in text), None):
        return found
    if re.search("cannot take (square root|logarithm)|is undefined outside", text):
        return SqlError(100044, f"Invalid floating point operation: {text}", "22003")
    if isinstance(error, duckdb.OutOfRangeException) or re.search("out of range|cast value .* to DECIMAL", text):
        return SqlError(100046, f"Number out of representable range: {text}", "22003")
    if isinstance(error, duckdb.BinderException | duckdb.ParserException | duckdb.CatalogException):
        # DuckDB's objection says nothing about whether Snowflake would have one.
        return unsupported(f"this statement, if it is valid. DuckDB says: {text}")
    if isinstance(error, duckdb.NotImplementedException):
        return unsupported(f"this statement. DuckDB says: {text}")
    return SqlError(100000, text, "22000")
