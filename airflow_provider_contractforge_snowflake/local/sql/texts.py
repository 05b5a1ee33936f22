"""Functions of text and binary values."""

from __future__ import annotations

import base64
import binascii
import hashlib
import re
import uuid
from dataclasses import replace

from .. import datatypes as t
from .. import errors
from .calls import Call, direct, function
from .keys import searchable
from .python import python
from .values import Expr, let, quote

_WORD_DELIMITERS = '\t\n\v\f\r !?@"^#$&~_,.:;+-*%/|\\[](){}<>'
_SOUNDS = {
    letter: str(code) for code, group in enumerate(["BFPV", "CGJKQSXZ", "DT", "L", "MN", "R"], 1) for letter in group
}

direct("REPEAT", "repeat({0}, {1})", "ti", t.TEXT)
direct("SPACE", "repeat(' ', {0})", "i", t.TEXT)
direct("ASCII", "CASE WHEN {0} = '' THEN 0 ELSE ('0x' || left(hex({0}), 2))::INTEGER END", "t", t.number(4))
direct("UNICODE", "CASE WHEN {0} = '' THEN 0 ELSE unicode({0}) END", "t", t.COUNT)
direct("RTRIMMED_LENGTH", "length(rtrim({0}, ' '))", "t", t.COUNT)
direct("TRANSLATE", "translate({0}, {1}, {2})", "ttt", t.TEXT)
direct("INSERT", "left({0}, greatest({1} - 1, 0)) || {3} || substring({0}, {1} + {2})", "tiit", t.TEXT)
_BAD_CODE = errors.raising(100062, "22021", "Invalid character code {} in the CHR input", "{0}")
direct("CHR CHAR", f"if({{0}} < 0 OR {{0}} > 1114111, {_BAD_CODE}, chr({{0}}::INTEGER))", "i", t.varchar(1))


def _binary(call: Call, index: int = 0) -> str:
    """A binary as it is, and anything else as the bytes of its text."""
    value = call[index]
    return value.sql if value.type.kind == "BINARY" else f"encode({call.compiler.text(value).sql})"


def _piecewise(call: Call, template: str, *operands: str, keeps_length: bool = False) -> Expr:
    """A function that takes characters from text, or bytes from a binary. ``template`` is written for text."""
    value = call[0]
    if value.type.kind != "BINARY":
        text = call.compiler.text(value)
        return Expr(template.format(text.sql, *operands), text.type if keeps_length else t.TEXT)
    return Expr(f"unhex({python(_from_letters, template.format(_as_letters(value.sql), *operands))})", t.BINARY)


def _as_letters(binary: str) -> str:
    """Text with one character for each byte."""
    return python(_to_letters, f"hex({binary})")


def _to_letters(digits: str) -> str:
    return bytes.fromhex(digits).decode("latin-1")


def _from_letters(text: str) -> str:
    return text.encode("latin-1").hex()


@function("LEFT RIGHT")
def _end(call: Call) -> Expr:
    return _piecewise(call, f"{call.name}({{0}}, {{1}})", _not_negative(call.integer(1)))


def _not_negative(count: str) -> str:
    return let(lambda v: f"if({v} < 0, 0, {v})", count)


@function("SUBSTR SUBSTRING")
def _substring(call: Call) -> Expr:
    start = let(lambda v: f"if({v} = 0, 1, {v})", call.integer(1))
    length = f", {_not_negative(call.integer(2))}" if len(call) > 2 else ""
    return _piecewise(call, "substring({0}, {1}{2})", start, length, keeps_length=True)


@function("LPAD RPAD")
def _pad(call: Call) -> Expr:
    if call[0].type.kind == "BINARY":
        padding = _as_letters(call.cast(2, t.BINARY))
    else:
        padding = call.text(2) if len(call) > 2 else "' '"
    template = f"{call.name}({{0}}, {{1}}::INTEGER, {{2}})"
    if len(call) > 2 and not call[2].value:
        # Empty padding adds nothing.
        template = f"CASE WHEN {{2}} = '' THEN left({{0}}, {{1}}) ELSE {template} END"
    return _piecewise(call, template, call.integer(1), padding)


@function("REVERSE")
def _reverse(call: Call) -> Expr:
    return _piecewise(call, "reverse({0})", keeps_length=True)


@function("UPPER LOWER TRIM LTRIM RTRIM")
def _same_length(call: Call) -> Expr:
    if call[0].type.kind == "BINARY":
        raise errors.unsupported(f"{call.name} of a BINARY")
    value = call.compiler.text(call[0])
    characters = f", {call.text(1) if len(call) > 1 else quote(' ')}" if call.name.endswith("TRIM") else ""
    return Expr(f"{call.name}({value.sql}{characters})", value.type, value.nullable or len(call) > 1)


@function("LENGTH LEN CHAR_LENGTH CHARACTER_LENGTH OCTET_LENGTH BIT_LENGTH")
def _length(call: Call) -> Expr:
    value = call[0]
    if value.type.kind == "BINARY" or call.name in {"OCTET_LENGTH", "BIT_LENGTH"}:
        return Expr(f"(octet_length({_binary(call)}) * {8 if call.name == 'BIT_LENGTH' else 1})", t.COUNT)
    return Expr(f"length({call.compiler.text(value).sql})", t.COUNT)


@function("REPLACE")
def _replace(call: Call) -> Expr:
    return Expr(f"replace({call.text(0)}, {call.text(1)}, {call.text(2) if len(call) > 2 else quote('')})", t.TEXT)


@function("SPLIT_PART")
def _split_part(call: Call) -> Expr:
    if call[1].value and call[2].value:
        return Expr(f"split_part({call.text(0)}, {call.text(1)}, {call.integer(2)})", t.TEXT)

    def body(text: str, delimiter: str, n: str) -> str:
        part = f"split_part({text}, {delimiter}, if({n} = 0, 1, {n}))"
        return f"CASE WHEN {delimiter} = '' THEN left({text}, if(abs({n}) > 1, 0, length({text}))) ELSE {part} END"

    return Expr(let(body, call.text(0), call.text(1), call.integer(2)), t.TEXT)


@function("CONCAT")
def _concat(call: Call) -> Expr:
    return call.compiler.concatenate(call.args)


@function("CONCAT_WS")
def _concat_ws(call: Call) -> Expr:
    return call.compiler.concatenate([part for value in call.args[1:] for part in (call.args[0], value)][1:])


def _search_operands(call: Call) -> list[str]:
    if call[0].type.kind == "BINARY":
        return [_as_letters(call.cast(index, t.BINARY)) for index in (0, 1)]
    texts = [call.compiler.text(call[index]) for index in (0, 1)]
    kind = t.common(text.type for text in texts)
    return [searchable(replace(text, type=kind), call.name) for text in texts]


@function("CONTAINS STARTSWITH ENDSWITH")
def _contains(call: Call) -> Expr:
    return Expr(f"{call.name.replace('WITH', '_WITH')}({', '.join(_search_operands(call))})", t.BOOLEAN)


@function("CHARINDEX")
def _position(call: Call) -> Expr:
    piece, text = _search_operands(call)
    if len(call) < 3:
        return Expr(f"strpos({text}, {piece})::BIGINT", t.number(9))

    def body(whole: str, wanted: str, start: str) -> str:
        found = f"strpos(substring({whole}, greatest({start}, 1)), {wanted})"
        return f"CASE WHEN {found} = 0 THEN 0 * {start} ELSE {found} + if({start} < 1, 1, {start}) - 1 END"

    return Expr(let(body, text, piece, call.integer(2)), t.number(9))


def _capitalized(text: str, delimiters: str = _WORD_DELIMITERS) -> str:
    word = f"[^{re.escape(delimiters)}]+" if delimiters else "(?s).+"
    return re.sub(word, lambda found: found[0][0].upper() + found[0][1:].lower(), text)


@function("INITCAP")
def _initcap(call: Call) -> Expr:
    return Expr(python(_capitalized, *map(call.text, call.expect(1, 2))), t.TEXT)


@function("STRTOK STRTOK_TO_ARRAY")
def _tokens(call: Call) -> Expr:
    def body(text: str, delimiters: str) -> str:
        same = f"translate({text}, {delimiters}, repeat(({delimiters})[1], length({delimiters})))"
        parts = f"if({delimiters} = '', [{text}], string_split({same}, ({delimiters})[1]))"
        return f"CASE WHEN {text} || {delimiters} IS NOT NULL THEN list_filter({parts}, lambda x: x <> '') END"

    tokens = let(body, call.text(0), call.text(1) if len(call) > 1 else "' '")
    if call.name == "STRTOK":
        return Expr(f"{tokens}[{_not_negative(call.integer(2)) if len(call) > 2 else 1}]", t.TEXT)
    return Expr(f"to_json({tokens})::VARCHAR", t.ARRAY)


def _edit_distance(source: str, target: str, limit: str = "") -> int:
    # DuckDB's own counts bytes.
    costs = list(range(len(target) + 1))
    for row, letter in enumerate(source, 1):
        above, costs = costs, [row]
        for column, other in enumerate(target):
            costs.append(min(above[column] + (letter != other), above[column + 1] + 1, costs[-1] + 1))
    return max(min(costs[-1], int(limit)), 0) if limit else costs[-1]


@function("EDITDISTANCE")
def _editdistance(call: Call) -> Expr:
    limit = [call.integer(2)] if len(call) > 2 else []
    return Expr(f"{python(_edit_distance, call.text(0), call.text(1), *limit)}::BIGINT", t.number(9))


@function("JAROWINKLER_SIMILARITY")
def _similarity(call: Call) -> Expr:
    def body(first: str, second: str) -> str:
        # DuckDB compares bytes, so each character of the two becomes one.
        letters = f"lower({first} || {second})"
        a, b = (python(_one_byte_each, f"lower({text})", letters) for text in (first, second))
        return f"floor(jaro_winkler_similarity({a}, {b}) * 100 + 1e-9)::BIGINT"

    return Expr(let(body, call.text(0), call.text(1)), t.number(9))


def _one_byte_each(text: str, letters: str) -> str:
    codes = {letter: chr(code) for code, letter in enumerate(dict.fromkeys(letters), 1)}
    if len(codes) > 127:
        raise errors.unsupported("JAROWINKLER_SIMILARITY of texts with over 127 different characters")
    return "".join(codes[letter] for letter in text)


def _soundex(text: str) -> str:
    if not (text.isascii() and text[:1].isalpha()):
        raise errors.unsupported("SOUNDEX of text that is not ASCII or does not start with a letter")
    codes = "".join(_SOUNDS.get(letter, "0") for letter in text[0].upper() + re.sub("[HW]", "", text[1:].upper()))
    return (text[0].upper() + re.sub(r"(.)\1+", r"\1", codes)[1:].replace("0", "") + "000")[:4]


@function("SOUNDEX")
def _sound(call: Call) -> Expr:
    return Expr(python(_soundex, call.text(0)), t.varchar(7))


def _sha2(digits: str, bits: int) -> str:
    return hashlib.new(f"sha{bits}", bytes.fromhex(digits)).hexdigest()


@function(" ".join(f"{name}{form}" for name in ("MD5", "SHA1", "SHA2") for form in ("", "_HEX", "_BINARY")))
def _digest(call: Call) -> Expr:
    algorithm, _, form = call.name.partition("_")
    name, length = {"MD5": ("md5", 32), "SHA1": ("sha1", 40), "SHA2": ("sha256", 128)}[algorithm]
    value, bits = call[0], call.constant(1, 256)
    if bits not in (224, 256, 384, 512):
        raise errors.compilation(1008, f"invalid value [{bits}] for parameter 'digest_size'", "22023")
    value = value if value.type.kind == "BINARY" else call.compiler.text(value)
    sql = f"{name}({value.sql})" if bits == 256 else python(_sha2, f"hex({value.sql})", bits=bits)
    if form == "BINARY":
        return Expr(f"unhex({sql})", t.named("BINARY", [length // 2]), value.nullable)
    return Expr(sql, t.varchar(length), value.nullable)


@function("HEX_ENCODE")
def _hex_encode(call: Call) -> Expr:
    return Expr(f"{'upper' if call.constant(1, 1) else 'lower'}(hex({_binary(call)}))", t.TEXT)


def _base64(digits: str, width: str = "0", alphabet: str = "") -> str:
    text = base64.b64encode(bytes.fromhex(digits)).decode().translate(str.maketrans("+/="[: len(alphabet)], alphabet))
    step = int(width) or len(text) or 1
    return "\n".join(text[start : start + step] for start in range(0, len(text), step))


@function("BASE64_ENCODE")
def _base64_encode(call: Call) -> Expr:
    options = [call.text(index) for index in call.expect(1, 3)[1:]]
    return Expr(python(_base64, f"hex({_binary(call)})", *options), t.TEXT)


def _decoded(text: str, alphabet: str = "", *, name: str) -> str | None:
    try:
        if "HEX" in name:
            data = binascii.unhexlify(text)
        else:
            plain = text.translate(str.maketrans(alphabet, "+/="[: len(alphabet)], "\r\n"))
            data = base64.b64decode(plain, validate=True)
        return data.decode() if name.endswith("STRING") else data.hex()
    except ValueError:
        if name.startswith("TRY_"):
            return None
        encoding = "hex" if "HEX" in name else "base64"
        message = f"The following string is not a legal {encoding}-encoded value: '{text}'"
        raise errors.SqlError(100115, message, "22000") from None


@function(" ".join(f"{a}{b}_DECODE_{c}" for a in ("", "TRY_") for b in ("HEX", "BASE64") for c in ("STRING", "BINARY")))
def _decode(call: Call) -> Expr:
    sql = python(_decoded, *map(call.text, call.expect(1, 1 if "HEX" in call.name else 2)), name=call.name)
    return Expr(sql, t.TEXT) if call.name.endswith("STRING") else Expr(f"unhex({sql})", t.BINARY)


def _named_uuid(namespace: str, name: str) -> uuid.UUID:
    return uuid.uuid5(uuid.UUID(namespace), name)


@function("UUID_STRING")
def _uuid(call: Call) -> Expr:
    if len(call):
        return Expr(python(_named_uuid, call.cast(0, t.UUID), call.text(1)), t.varchar(36))
    return Expr("uuid()::VARCHAR", t.varchar(36), False)
