"""Numeric, bitwise and random functions."""

from __future__ import annotations

import re
import string
from decimal import ROUND_CEILING, ROUND_DOWN, ROUND_FLOOR, ROUND_HALF_EVEN, ROUND_HALF_UP, Context, Decimal

from .. import datatypes as t
from .. import errors
from . import temporal
from .arithmetic import calculate
from .calls import Call, direct, function
from .python import python
from .values import Expr, constant, let, signed

_ROUNDINGS = {"ROUND": ROUND_HALF_UP, "FLOOR": ROUND_FLOOR, "CEIL": ROUND_CEILING, "TRUNC": ROUND_DOWN}
_MODES = {"HALF_AWAY_FROM_ZERO": ROUND_HALF_UP, "HALF_TO_EVEN": ROUND_HALF_EVEN}
_FORMAT_ELEMENTS = {
    "9": r"\d?",
    "0": r"\d?",
    ",": ",?",
    "G": ",?",
    ".": r"\.?",
    "D": r"\.?",
    "X": "[0-9A-F]?",
    "$": r"\$",
}

for _name in "ACOS ACOSH ASIN ASINH ATAN ATANH CBRT COS COSH DEGREES EXP LN RADIANS SIN SINH SQRT TAN TANH".split():  # noqa: SIM905
    direct(_name, f"{_name}({{0}})", "f", t.FLOAT)
direct("PI", "pi()", "", t.FLOAT)
direct("ATAN2", "atan2({0}, {1})", "ff", t.FLOAT)
direct("COT", "CASE WHEN {0} = 0 THEN 'inf'::DOUBLE ELSE cot({0}) END", "f", t.FLOAT)
direct("LOG", "ln({1}) / ln({0})", "ff", t.FLOAT)
direct("POW POWER", "pow({0}, {1})", "ff", t.FLOAT)
direct("SQUARE", "pow({0}, 2)", "f", t.FLOAT)
direct("SIGN", "sign({0})", "f", t.number(2))
direct("FACTORIAL", "factorial({0}::INTEGER)", "i", t.number(37))
direct("REGR_VALX", "CASE WHEN {0} IS NOT NULL THEN {1} END", "ff", t.FLOAT)
direct("REGR_VALY", "CASE WHEN {1} IS NOT NULL THEN {0} END", "ff", t.FLOAT)
direct("BITAND BIT_AND", "{0} & {1}", "nn", t.NUMBER)
direct("BITOR BIT_OR", "{0} | {1}", "nn", t.NUMBER)
direct("BITXOR BIT_XOR", "xor({0}, {1})", "nn", t.NUMBER)
direct("BITNOT BIT_NOT", "~ {0}", "n", t.NUMBER)
direct("BITSHIFTLEFT BIT_SHIFTLEFT", "{0} * (1::HUGEINT << {1})", "nn", t.NUMBER)
direct("BITSHIFTRIGHT BIT_SHIFTRIGHT", "{0} >> {1}", "nn", t.NUMBER)
direct("GETBIT", "({0} >> {1}) & 1", "nn", t.number(1))
# A fraction is rounded first, so 0.3 is false.
direct("BOOLAND", "{0} <> 0 AND {1} <> 0", "nn", t.BOOLEAN)
direct("BOOLOR", "{0} <> 0 OR {1} <> 0", "nn", t.BOOLEAN)
direct("BOOLXOR", "({0} <> 0) <> ({1} <> 0)", "nn", t.BOOLEAN)
direct("BOOLNOT", "{0} = 0", "n", t.BOOLEAN)
direct(
    "WIDTH_BUCKET",
    "CASE WHEN ({0} - {1}) * sign({2} - {1}) < 0 THEN 0 WHEN ({0} - {2}) * sign({2} - {1}) >= 0 THEN {3} + 1 "
    "ELSE floor(({0} - {1}) * {3} / ({2} - {1})) + 1 END",
    "fffi",
    t.COUNT,
)


@function("ABS")
def _abs(call: Call) -> Expr:
    value = call[0]
    if value.type == t.DECFLOAT:
        return Expr(f"ltrim({value.sql}, '-')", value.type, value.nullable)
    value = value if value.type.is_interval else call.number(0)
    return Expr(f"abs({value.sql})", value.type, value.nullable)


@function("MOD")
def _mod(call: Call) -> Expr:
    return calculate(call.compiler, "%", call[0], call[1])


@function("DIV0 DIV0NULL")
def _div0(call: Call) -> Expr:
    dividend, divisor = call.number(0), call.number(1)
    zero = f"{divisor.sql} = 0" if call.name == "DIV0" else f"coalesce({divisor.sql}, 0) = 0"
    quotient = calculate(call.compiler, "/", dividend, divisor)
    return call.compiler.case([(f"{zero} AND {dividend.sql} IS NOT NULL", constant(0))], quotient)


def _rounded(value: str, digits: str, rounding: str) -> str:
    number, scale = Decimal(value), max(int(digits), -400)
    if not number.is_finite() or scale >= -int(number.as_tuple().exponent):
        return value
    return f"{Context(prec=800, rounding=rounding).quantize(number, Decimal(1).scaleb(-scale)):f}"


@function("ROUND FLOOR CEIL TRUNC TRUNCATE")
def _round(call: Call) -> Expr:
    call.name_arguments("EXPR", "SCALE", "ROUNDING_MODE")
    name = call.name[:5]
    if name == "TRUNC" and (call[0].type == t.DATE or call[0].type.kind.startswith("TIME")):
        return temporal.truncated(call.compiler, temporal.unit_of(call.node(1)), call[0])
    call.expect(1, 3 if name == "ROUND" else 2)
    value, scale = call.number(0), call[1] if len(call) > 1 else constant(0)
    rounding = _MODES.get(call.constant(2).upper()) if len(call) > 2 else _ROUNDINGS[name]
    if rounding is None:
        raise errors.unsupported("this rounding mode")
    kind, digits = value.type, scale.value
    if kind != t.FLOAT:
        if isinstance(digits, int) and digits >= kind.scale:
            return value
        kind = t.number(kind.precision + 1, max(digits, 0) if isinstance(digits, int) else kind.scale)
    if not isinstance(digits, int) or rounding == ROUND_HALF_EVEN:
        rounded = python(_rounded, value.sql, call.compiler.cast(scale, t.COUNT).sql, rounding=rounding)
        return Expr(f"{rounded}::{kind.storage}", kind)
    if name in {"FLOOR", "CEIL"}:
        up, down = f"{10.0**digits:.{max(-digits, 0)}f}", f"{10.0**-digits:.{max(digits, 0)}f}"
        return Expr(f"({name}({value.sql} * {up}) * {down})::{kind.storage}", kind)
    return Expr(f"{name}({value.sql}, {digits})::{kind.storage}", kind)


def _read_number(text: str, spelling: str, pattern: str, lenient: bool) -> str | None:
    if not (re.fullmatch(rf"\s*[-+]?\s*{spelling}\s*", text, re.IGNORECASE) and re.search(r"\w", text)):
        if lenient:
            return None
        raise errors.SqlError(100140, f"Can't parse '{text}' as number with format '{pattern}'", "22007")
    bare = re.sub(r"[\s,$]", "", text)
    return str(int(bare, 16)) if "X" in pattern.upper() else bare


def unformatted(text: str, pattern: str, lenient: bool) -> str:
    """SQL for the plain text of a number that is written in a format."""
    if pattern.upper() == "TM9":
        spelling = r"\d*\.?\d*"
    elif set(pattern.upper()) <= _FORMAT_ELEMENTS.keys():
        spelling = "".join(_FORMAT_ELEMENTS[element] for element in pattern.upper())
    else:
        raise errors.unsupported(f"the number format '{pattern}'")
    return python(_read_number, text, spelling=spelling, pattern=pattern, lenient=lenient)


def _row_number(call: Call) -> str:
    generated = call.scope.own("SEQ$")
    return generated.sql if generated else "(row_number() OVER () - 1)"


@function("SEQ1 SEQ2 SEQ4 SEQ8")
def _sequence(call: Call) -> Expr:
    bits = 8 * int(call.name[3])
    if bits > 16:
        return Expr(_row_number(call), t.number(10) if bits == 32 else t.COUNT, False)
    start = 2 ** (bits - 1) if call.constant(0, 0) else 0
    return Expr(f"(({_row_number(call)} + {start}) % {2**bits} - {start})", t.number(5), False)


@function("RANDOM")
def _random(call: Call) -> Expr:
    return signed(f"hash({call.integer(0)}, {_row_number(call)})" if len(call) else "hash(random())")


def _share(seed: str) -> str:
    """A number from 0 up to 1 that the seed decides."""
    return f"((hash({seed}) >> 11) / {2**53})"


@function("UNIFORM")
def _uniform(call: Call) -> Expr:
    low, high = call.compiler.unify(call.number(0), call.number(1))
    share = _share(call[2].sql)
    if low.type.kind == "NUMBER" and not low.type.scale:
        return Expr(f"({low.sql} + floor({share} * ({high.sql} - {low.sql} + 1))::{low.type.storage})", low.type)
    return Expr(f"({low.sql} + {share} * ({high.sql} - {low.sql}))::{low.type.storage}", low.type)


@function("NORMAL")
def _normal(call: Call) -> Expr:
    deviate = let(lambda v: f"sqrt(-2 * ln(1 - {_share(v)})) * cos(2 * pi() * {_share(f'{v}, 1')})", call[2].sql)
    return Expr(f"({call.cast(0, t.FLOAT)} + {call.cast(1, t.FLOAT)} * {deviate})", t.FLOAT)


@function("RANDSTR")
def _random_text(call: Call) -> Expr:
    def body(length: str, seed: str) -> str:
        letter = f"'{string.ascii_letters}{string.digits}'[floor({_share(f'{seed}, place')} * 62)::INTEGER + 1]"
        return f"coalesce(array_to_string(list_transform(range({length}), lambda place: {letter}), ''), '')"

    return Expr(let(body, call.integer(0), call[1].sql), t.TEXT)
