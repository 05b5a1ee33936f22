"""Text that holds numbers or ISO times, ordered as numbers or instants: as text, '10' would come before '9'."""

from __future__ import annotations

import re
from datetime import UTC, datetime
from decimal import Decimal

from .quoting import TIMESTAMP_FORMAT, literal
from .types import DataType, collate

# Holds every 64-bit id, and every digit that is written of a FLOAT.
NUMBER = DataType("NUMBER", 38, 18)
# These patterns mean the same to Snowflake and to Python.
_DECIMAL = "[+-]?[0-9]{1,20}([.][0-9]{1,18})?"
_HOUR, _SIXTY = "([01][0-9]|2[0-3])", "[0-5][0-9]"
_TIME = f"{_HOUR}:{_SIXTY}(:{_SIXTY}([.][0-9]{{1,9}})?)?"
_OFFSET = f"(Z|[+-]{_HOUR}(:?{_SIXTY})?)"
_INSTANT = f"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}([T ]{_TIME}( ?{_OFFSET})?)?"
_WITHOUT_OFFSET = "^.{10}([T ][0-9:.]+)?"


def as_number(sql: str) -> str:
    """A NUMBER, or NULL unless the text is a plain decimal of at most 20 digits before the point and 18 after it."""
    return f"TRY_TO_NUMBER({_matching(sql, _DECIMAL)}, {NUMBER.size}, {NUMBER.scale})"


def as_instant(sql: str) -> str:
    """A TIMESTAMP_NTZ in UTC, or NULL unless the text is an ISO date or time. One without an offset is in UTC."""
    local = f"REPLACE(REGEXP_SUBSTR({_matching(sql, _INSTANT)}, '{_WITHOUT_OFFSET}'), 'T', ' ')"
    offset = f"REGEXP_REPLACE({_plain(sql)}, '{_WITHOUT_OFFSET}|[ Z:]', '')"
    # One full spelling with its format, so that neither the session's zone nor its input format has a say.
    text = f"{_completed(local, '0000-00-00 00:00:00.000000000')} || ' ' || {_completed(offset, '+0000')}"
    return f"CAST(CONVERT_TIMEZONE('UTC', TRY_TO_TIMESTAMP_TZ({text}, '{TIMESTAMP_FORMAT} TZHTZM')) AS TIMESTAMP_NTZ)"


def number_of(text: str) -> Decimal | None:
    """What `as_number` gives."""
    return Decimal(text) if re.fullmatch(_DECIMAL, text) else None


def instant_of(text: str) -> datetime | None:
    """What `as_instant` gives, cut to microseconds."""
    if not re.fullmatch(_INSTANT, text):
        return None
    try:
        moment = datetime.fromisoformat(text[:11] + text[11:].replace(" ", ""))
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None


def magnitude(sql: str, partition: str) -> str:
    """A window function: a NUMBER that orders a partition's texts, or NULL unless all are numbers or all are times."""
    number, instant, over = as_number(sql), as_instant(sql), f"OVER (PARTITION BY {partition})"
    seconds = f"CAST(DATE_PART(EPOCH_NANOSECOND, {instant}) * 0.000000001 AS {NUMBER})"
    return (
        f"CASE COUNT({sql}) {over} WHEN COUNT({number}) {over} THEN {number} "
        f"WHEN COUNT({instant}) {over} THEN {seconds} END"
    )


def sort_terms(sql: str, its_magnitude: str) -> list[str]:
    """What to order by in place of a text. Two spellings of one number or instant tie."""
    return [its_magnitude, f"IFF({its_magnitude} IS NULL, {sql}, NULL)"]


def compare(left: str, operator: str, right: str, type_: DataType) -> str:
    """A comparison of two values. Texts that are both numbers, or both times, compare as those."""
    plain = f"{left} {operator} {right}"
    if type_.family != "VARCHAR":
        return plain
    numbers, instants = (f"{read(left)} {operator} {read(right)}" for read in (as_number, as_instant))
    return f"COALESCE({numbers}, {instants}, {plain})"


def _plain(sql: str) -> str:
    """Snowflake's regular expressions refuse text that has a collation."""
    return collate(sql)


def _matching(sql: str, pattern: str) -> str:
    return f"IFF(REGEXP_LIKE({_plain(sql)}, {literal(pattern)}), {_plain(sql)}, NULL)"


def _completed(sql: str, template: str) -> str:
    """The text, with the end of the template for whatever it lacks."""
    return f"{sql} || SUBSTR('{template}', LENGTH({sql}) + 1)"
