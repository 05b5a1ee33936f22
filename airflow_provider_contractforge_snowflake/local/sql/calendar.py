"""Functions that build dates and times from parts, or find a day in the calendar."""

from __future__ import annotations

from .. import datatypes as t
from .. import errors
from . import formats
from .arithmetic import calculate
from .calls import Call, function
from .temporal import CALENDAR, MICROSECONDS, bad_unit, microseconds_of, moment, on_wall, start_of, unit_of
from .values import Expr, constant, let

_DAYS = "['mo', 'tu', 'we', 'th', 'fr', 'sa', 'su']"


def _wall(call: Call, index: int) -> str:
    return formats.wall(moment(call.compiler, call[index]))


@function("DAYNAME MONTHNAME")
def _name(call: Call) -> Expr:
    return Expr(f"strftime({_wall(call, 0)}, '{'%a' if call.name == 'DAYNAME' else '%b'}')", t.varchar(3))


@function("LAST_DAY")
def _last_day(call: Call) -> Expr:
    unit = unit_of(call.node(1)) if len(call) > 1 else "MONTH"
    if unit not in CALENDAR or unit == "DAY":
        raise bad_unit(unit)
    return Expr(f"(({start_of(call.compiler, unit, _wall(call, 0))} + {CALENDAR[unit]}(1))::DATE - 1)", t.DATE)


@function("NEXT_DAY PREVIOUS_DAY")
def _weekday(call: Call) -> Expr:
    sign = "+" if call.name == "NEXT_DAY" else "-"

    def body(day: str, name: str) -> str:
        failure = errors.raising(100000, "22000", "Invalid day of week: '{}'", name)
        wanted = f"coalesce(list_position({_DAYS}, lower(ltrim({name}))[:2]), if({name} IS NULL, NULL, {failure}))"
        return f"{day} {sign} ((13 {sign} ({wanted} - isodow({day}))) % 7 + 1)::INTEGER"

    return Expr(let(body, f"{_wall(call, 0)}::DATE", call.text(1)), t.DATE)


@function("ADD_MONTHS")
def _add_months(call: Call) -> Expr:
    """Unlike DATEADD, it takes the last day of a month to the last day of the other."""

    def body(wall: str, count: str) -> str:
        moved = f"({wall} + to_months({count}::INTEGER))"
        return f"if(last_day({wall}) = {wall}::DATE, last_day({moved}) + {wall}::TIME, {moved})"

    return on_wall(moment(call.compiler, call[0]), lambda *operands: let(body, *operands), call.integer(1))


@function("MONTHS_BETWEEN")
def _months_between(call: Call) -> Expr:
    month = 31 * 86400

    def seconds(end: str, start: str) -> str:
        whole = f"day({end}) = day({start}) OR (last_day({end}) = {end}::DATE AND last_day({start}) = {start}::DATE)"
        rest = f"(day({end}) - day({start})) * 86400 + date_diff('second', {start}::TIME, {end}::TIME)"
        return f"date_diff('month', {start}, {end}) * {month} + if({whole}, 0, {rest})"

    return calculate(call.compiler, "/", Expr(let(seconds, _wall(call, 0), _wall(call, 1)), t.COUNT), constant(month))


@function("TIME_SLICE")
def _time_slice(call: Call) -> Expr:
    value, length, unit = moment(call.compiler, call[0]), call.constant(1), unit_of(call.constant(2))
    months = {"YEAR": 12, "QUARTER": 3, "MONTH": 1}.get(unit)
    size = {"WEEK": 7 * 86400 * 10**6, "DAY": 86400 * 10**6, **MICROSECONDS}.get(unit)
    if not (months or size):
        raise bad_unit(unit)
    width = f"to_months({months * length})" if months else f"to_microseconds({(size or 0) * length})"
    origin = start_of(call.compiler, unit, "TIMESTAMP '1970-01-01'")
    end = f" + {width}" if call.constant(3, "START").upper() == "END" else ""
    return on_wall(value, lambda wall: f"time_bucket({width}, {wall}, {origin}::TIMESTAMP){end}")


def _date(call: Call) -> str:
    """A part may be out of its range: month 0 is December of the year before."""
    year, month, day = (f"{call.integer(index)}::INTEGER" for index in range(3))
    return f"(make_date({year}, 1, 1) + to_months({month} - 1) + to_days({day} - 1))"


def _clock(call: Call, first: int) -> str:
    units = ("HOUR", "MINUTE", "SECOND", "NANOSECOND")[: max(len(call) - first, 3)]
    parts = [microseconds_of(unit, call.integer(first + index)) for index, unit in enumerate(units)]
    return f"to_microseconds({' + '.join(parts)})"


@function("DATE_FROM_PARTS DATEFROMPARTS")
def _date_from_parts(call: Call) -> Expr:
    return Expr(f"{_date(call)}::DATE", t.DATE)


@function("TIME_FROM_PARTS TIMEFROMPARTS")
def _time_from_parts(call: Call) -> Expr:
    return Expr(f"(TIME '00:00:00' + {_clock(call, 0)})", t.TIME)


@function(" ".join(f"TIMESTAMP{z}_FROM_PARTS TIMESTAMP{z[1:]}FROMPARTS" for z in ("", "_NTZ", "_LTZ", "_TZ")))
def _timestamp_from_parts(call: Call) -> Expr:
    kind = call.compiler.named_type(call.name.partition("FROM")[0].rstrip("_"))
    if len(call) == 2:
        return call.compiler.cast(Expr(f"({call.cast(0, t.DATE)} + {call.cast(1, t.TIME)})", t.NTZ), kind)
    call.expect(6, 8 if kind == t.TZ else 7)
    wall = f"({_date(call)} + {_clock(call, 3)})"
    if len(call) < 8:
        return call.compiler.cast(Expr(wall, t.NTZ), kind)

    def body(local: str, zone: str) -> str:
        return formats.zoned(local, f"((epoch_us({local}) - epoch_us(timezone({zone}, {local}))) // 60000000)")

    return Expr(let(body, wall, call.text(7)), t.TZ)
