"""Conditional, numeric, text, hash and conversion functions."""

from __future__ import annotations

from dataclasses import replace

from .. import datatypes as t
from .. import errors
from . import formats
from .arithmetic import calculate
from .calls import Call, function
from .casts import comparable, or_fail, unmarked
from .values import NULL, Expr, constant, let, quote

# Functions that DuckDB has as they are: its SQL, the arguments (text, integer or float), and the result.
_DIRECT = {
    "LEFT": ("left({0}, greatest({1}, 0))", "ti", t.TEXT),
    "RIGHT": ("right({0}, greatest({1}, 0))", "ti", t.TEXT),
    "CONTAINS": ("contains({0}, {1})", "tt", t.BOOLEAN),
    "STARTSWITH": ("starts_with({0}, {1})", "tt", t.BOOLEAN),
    "ENDSWITH": ("ends_with({0}, {1})", "tt", t.BOOLEAN),
    **dict.fromkeys(("CHR", "CHAR"), ("chr({0}::INTEGER)", "i", t.varchar(1))),
    **dict.fromkeys(("POW", "POWER"), ("pow({0}, {1})", "ff", t.FLOAT)),
    "REPEAT": ("repeat({0}, {1})", "ti", t.TEXT),
    "SIGN": ("sign({0})::BIGINT", "f", t.number(2)),
}
_TARGETS = {
    "DATE": t.DATE,
    "TIME": t.TIME,
    "TIMESTAMP_NTZ": t.NTZ,
    "TIMESTAMP_LTZ": t.LTZ,
    "TIMESTAMP_TZ": t.TZ,
    "DOUBLE": t.FLOAT,
    "BOOLEAN": t.BOOLEAN,
    "VARIANT": t.VARIANT,
    "OBJECT": t.OBJECT,
    "ARRAY": t.ARRAY,
}


@function(" ".join(_DIRECT))
def _direct(call: Call) -> Expr:
    template, kinds, result = _DIRECT[call.name]
    types = {"t": t.TEXT, "i": t.COUNT, "f": t.FLOAT}
    return Expr(template.format(*(call.cast(index, types[kind]) for index, kind in enumerate(kinds))), result)


@function("IFF NVL2")
def _iff(call: Call) -> Expr:
    test = call.cast(0, t.BOOLEAN) if call.name == "IFF" else f"{call[0].sql} IS NOT NULL"
    return call.compiler.case([(test, call[1])], call[2])


@function("DECODE")
def _decode(call: Call) -> Expr:
    subject, *rest = call.args
    branches = [
        (call.compiler.compare("IS NOT DISTINCT FROM", subject, rest[i]).sql, rest[i + 1])
        for i in range(0, len(rest) - 1, 2)
    ]
    return call.compiler.case(branches, rest[-1] if len(rest) % 2 else NULL)


@function("COALESCE NVL IFNULL ZEROIFNULL")
def _coalesce(call: Call) -> Expr:
    values = call.compiler.unify(*call.args, *[constant(0)] * (call.name == "ZEROIFNULL"))
    call.node(0 if call.name == "ZEROIFNULL" else 1)
    return Expr(f"coalesce({', '.join(v.sql for v in values)})", values[0].type, all(v.nullable for v in values))


@function("NULLIF NULLIFZERO")
def _nullif(call: Call) -> Expr:
    value, other = call[0], call[1] if call.name == "NULLIF" else constant(0)

    def body(a: str, b: str) -> str:
        equal = call.compiler.compare("=", replace(value, sql=a), replace(other, sql=b))
        return f"CASE WHEN {equal.sql} THEN NULL ELSE {a} END"

    return Expr(let(body, value.sql, other.sql), value.type)


@function("EQUAL_NULL")
def _equal_null(call: Call) -> Expr:
    return call.compiler.compare("IS NOT DISTINCT FROM", call[0], call[1])


@function("GREATEST LEAST GREATEST_IGNORE_NULLS LEAST_IGNORE_NULLS")
def _extreme(call: Call) -> Expr:
    values = call.compiler.unify(*call.args)
    name, _, ignore_nulls = call.name.partition("_")

    def body(*operands: str) -> str:
        any_null = "false" if ignore_nulls else " OR ".join(f"{operand} IS NULL" for operand in operands)
        return f"CASE WHEN {any_null} THEN NULL ELSE {name}({', '.join(operands)}) END"

    return Expr(let(body, *(value.sql for value in values)), values[0].type)


@function("ABS")
def _abs(call: Call) -> Expr:
    value = call.number(0)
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


@function("ROUND FLOOR CEIL TRUNC TRUNCATE")
def _round(call: Call) -> Expr:
    if len(call) > 2:
        raise errors.unsupported("a rounding mode")
    value, digits = call.number(0), int(call.constant(1, 0))
    kind = value.type
    if kind != t.FLOAT:
        if digits >= kind.scale:
            return value
        kind = t.number(kind.precision + 1, max(digits, 0))
    if call.name in {"FLOOR", "CEIL"}:
        up, down = f"{10.0**digits:.{max(-digits, 0)}f}", f"{10.0**-digits:.{max(digits, 0)}f}"
        return Expr(f"({call.name}({value.sql} * {up}) * {down})::{kind.storage}", kind)
    return Expr(f"{call.name[:5]}({value.sql}, {digits})::{kind.storage}", kind)


def _row_number(call: Call) -> str:
    generated = call.scope.find("SEQ$")
    return generated.sql if generated else "(row_number() OVER () - 1)"


@function("RANDOM")
def _random(call: Call) -> Expr:
    return _signed(f"hash({call.integer(0)}, {_row_number(call)})" if len(call) else "hash(random())")


@function("UNIFORM")
def _uniform(call: Call) -> Expr:
    low, high = call.compiler.unify(call.number(0), call.number(1))
    share = f"((hash({call[2].sql}) >> 11) / {2**53})"
    if low.type.kind == "NUMBER" and not low.type.scale:
        return Expr(f"({low.sql} + floor({share} * ({high.sql} - {low.sql} + 1))::{low.type.storage})", low.type)
    return Expr(f"({low.sql} + {share} * ({high.sql} - {low.sql}))::{low.type.storage}", low.type)


@function("SEQ4 SEQ8")
def _sequence(call: Call) -> Expr:
    return Expr(_row_number(call), t.number(10) if call.name == "SEQ4" else t.COUNT, False)


@function("UUID_STRING")
def _uuid(call: Call) -> Expr:
    if len(call):
        raise errors.unsupported("UUID_STRING with a namespace")
    return Expr("uuid()::VARCHAR", t.varchar(36), False)


@function("UPPER LOWER REVERSE TRIM LTRIM RTRIM")
def _same_length(call: Call) -> Expr:
    value = call.compiler.text(call[0])
    characters = f", {call.text(1) if len(call) > 1 else quote(' ')}" if call.name.endswith("TRIM") else ""
    return Expr(f"{call.name}({value.sql}{characters})", value.type, value.nullable or len(call) > 1)


@function("LENGTH LEN CHAR_LENGTH OCTET_LENGTH")
def _length(call: Call) -> Expr:
    value = call[0]
    if value.type.kind == "BINARY":
        return Expr(f"octet_length({value.sql})", t.COUNT)
    return Expr(f"{'strlen' if call.name == 'OCTET_LENGTH' else 'length'}({call.compiler.text(value).sql})", t.COUNT)


@function("SUBSTR SUBSTRING")
def _substring(call: Call) -> Expr:
    value = call.compiler.text(call[0])
    start = let(lambda v: f"if({v} = 0, 1, {v})", call.integer(1))
    length = ", " + let(lambda v: f"if({v} < 0, 0, {v})", call.integer(2)) if len(call) > 2 else ""
    return Expr(f"substring({value.sql}, {start}{length})", value.type)


@function("REPLACE")
def _replace(call: Call) -> Expr:
    return Expr(f"replace({call.text(0)}, {call.text(1)}, {call.text(2) if len(call) > 2 else quote('')})", t.TEXT)


@function("LPAD RPAD")
def _pad(call: Call) -> Expr:
    return Expr(
        f"{call.name}({call.text(0)}, {call.integer(1)}::INTEGER, {call.text(2) if len(call) > 2 else quote(' ')})",
        t.TEXT,
    )


@function("CONCAT")
def _concat(call: Call) -> Expr:
    return call.compiler.concatenate(call.args)


@function("CONCAT_WS")
def _concat_ws(call: Call) -> Expr:
    return call.compiler.concatenate([part for value in call.args[1:] for part in (call.args[0], value)][1:])


def _regex(call: Call, parameters: int) -> tuple[str, str]:
    """A pattern and its options for DuckDB, which like Snowflake has neither look-around nor back references."""
    flags = call.constant(parameters, "c")
    sql = f"('(?m)' || {call.text(1)})" if "m" in flags else call.text(1)
    return sql, "ci"[flags.rfind("i") > flags.rfind("c")] + "s" * ("s" in flags)


@function("REGEXP_LIKE RLIKE")
def _regexp_like(call: Call) -> Expr:
    pattern, options = _regex(call, 2)
    return Expr(f"regexp_full_match({call.text(0)}, {pattern}, '{options}')", t.BOOLEAN)


@function("REGEXP_REPLACE")
def _regexp_replace(call: Call) -> Expr:
    pattern, options = _regex(call, 5)
    occurrence = call.constant(4, 0)
    if call.constant(3, 1) != 1 or occurrence > 1:
        raise errors.unsupported("REGEXP_REPLACE from a later position or occurrence")
    replacement = call.text(2) if len(call) > 2 else "''"
    return Expr(
        f"regexp_replace({call.text(0)}, {pattern}, {replacement}, '{options}{'g' * (not occurrence)}')", t.TEXT
    )


@function("REGEXP_SUBSTR")
def _regexp_substr(call: Call) -> Expr:
    pattern, options = _regex(call, 4)
    group = call.constant(5, int("e" in call.constant(4, "c")))
    subject = f"substring({call.text(0)}, {call.constant(2, 1)})"
    return Expr(f"regexp_extract_all({subject}, {pattern}, {group}, '{options}')[{call.constant(3, 1)}]", t.TEXT)


def _signed(unsigned: str) -> Expr:
    return Expr(f"({unsigned}::HUGEINT - {2**63})", t.number(19), False)


def hashed(values: list[Expr]) -> Expr:
    """Snowflake's HASH in its properties, not its values."""
    parts = []
    for value in values:
        if value.type.kind == "NUMBER" and value.type.precision > 15:
            # The float alone would confuse long numbers that differ only in their last digits.
            template = (
                "if(abs({0}::DOUBLE) >= 1e15, hash(rtrim(replace({0}::VARCHAR, '.', ''), '0')), hash({0}::DOUBLE))"
            )
            parts.append(let(template.format, value.sql))
        else:
            parts.append(f"hash({value.sql}::DOUBLE)" if value.type.kind == "NUMBER" else f"hash({comparable(value)})")
    return _signed(f"hash({', '.join(parts)})")


@function("HASH")
def _hash(call: Call) -> Expr:
    call.node(0)
    return hashed(call.args)


@function("MD5 MD5_HEX SHA1 SHA1_HEX SHA2 SHA2_HEX")
def _digest(call: Call) -> Expr:
    if call.constant(1, 256) != 256:
        raise errors.unsupported("SHA2 digests of other sizes than 256 bits")
    name, length = {"MD5": ("md5", 32), "SHA1": ("sha1", 40), "SHA2": ("sha256", 128)}[call.name.removesuffix("_HEX")]
    value = call[0]
    value = value if value.type.kind == "BINARY" else call.compiler.text(value)
    return Expr(f"{name}({value.sql})", t.varchar(length), value.nullable)


@function("TO_CHAR TO_VARCHAR")
def _to_char(call: Call) -> Expr:
    value = call[0]
    if len(call) == 1 or value.type == t.NULL:
        return call.compiler.cast(value, t.TEXT)
    pattern = call.constant(1)
    if value.type == t.DATE or value.type.kind.startswith("TIME"):
        return Expr(formats.render(value, pattern), t.TEXT, value.nullable)
    encoders = {"HEX": "hex", "BASE64": "base64", "UTF-8": "decode", "UTF8": "decode"}
    if value.type.kind == "BINARY" and pattern.upper() in encoders:
        return Expr(f"{encoders[pattern.upper()]}({value.sql})", t.TEXT)
    if value.type.kind == "NUMBER" and pattern.upper() == "TM9":
        return Expr(unmarked(call.compiler.cast(value, t.VARIANT).sql), t.TEXT)
    raise errors.unsupported(f"the format '{pattern}' for {value.type}")


@function("TO_BINARY TRY_TO_BINARY")
def _to_binary(call: Call) -> Expr:
    encoding, lenient = call.constant(1, "HEX").upper(), call.name.startswith("TRY_")
    if encoding == "HEX":
        return call.compiler.cast(call[0], t.BINARY, lenient=lenient)
    sql = f"{'from_base64' if encoding == 'BASE64' else 'encode'}({call.text(0)})"
    return Expr(f"try({sql})" if lenient else sql, t.BINARY)


@function("TO_NUMBER TO_DECIMAL TO_NUMERIC TRY_TO_NUMBER TRY_TO_DECIMAL TRY_TO_NUMERIC")
def _to_number(call: Call) -> Expr:
    sizes = [call.constant(index) for index in range(1, len(call))]
    if sizes and isinstance(sizes[0], str):
        raise errors.unsupported(f"{call.name} with a format")
    return call.compiler.convert(call[0], t.named("NUMBER", sizes), call.name.startswith("TRY_"))


@function("DATE TIME " + " ".join(f"TO_{name} TRY_TO_{name}" for name in [*_TARGETS, "TIMESTAMP"]))
def _convert(call: Call) -> Expr:
    name = call.name.rpartition("TO_")[2]
    target = _TARGETS.get(name) or call.compiler.named_type(name)
    value, lenient = call[0], call.name.startswith("TRY_")
    if len(call) == 1:
        return call.compiler.convert(value, target, lenient)
    option = call.constant(1)
    if value.type.kind == "NUMBER" and isinstance(option, int):
        micros = f"({value.sql}::DECIMAL(32,6) * 1000000)::HUGEINT // {10**option}"
        return Expr(let(lambda v: formats.from_epoch(v, target), f"({micros})::BIGINT"), target)
    if value.type.kind not in {"VARCHAR", "VARIANT", "NULL"}:
        raise errors.compilation(939, f"too many arguments for function [{call.name}] expected 1, got 2", "22023")
    message = f"Can't parse '{{}}' as {target.kind.partition('_')[0].lower()} with format '{option}'"
    errno = {"DATE": 100097, "TIME": 100108}.get(target.kind, 100096)

    def body(text: str) -> str:
        attempt = call.compiler.cast(Expr(text, t.TEXT), target, lenient=True, pattern=option).sql
        return attempt if lenient else or_fail(attempt, text, errors.raising(errno, "22007", message, text))

    return Expr(let(body, call.compiler.text(value).sql), target)
