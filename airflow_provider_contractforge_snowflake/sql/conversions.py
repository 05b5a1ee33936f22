"""From a file's text to a typed value, and the test of whether the value is still the same afterwards."""

from __future__ import annotations

from dataclasses import dataclass

from ..errors import Message, option
from .conditions import TRUE
from .file_options import FileOptions
from .quoting import TIMESTAMP_FORMAT, ZONED_FORMAT, literal
from .types import SEMI_STRUCTURED, TIMESTAMPS, ZONED, DataType

TEMPORAL = ("DATE", "TIME", *TIMESTAMPS)

_WHOLE = "(0|[1-9][0-9]*)"
_DECIMAL = f"[+-]?({_WHOLE}([.][0-9]*)?|[.][0-9]+)"
_EXPONENT = "[eE][+-]?[0-9]+"
# A FLOAT keeps every whole number of 15 digits, and is itself written with at most 17.
_FITS_FLOAT = f"[+-]?([0-9]{{1,15}}([.]0*)?|[0.]*([0-9][.]?){{1,17}}0*{_EXPONENT})"
_FRACTION_FITS_FLOAT = "[+-]?[0.]*([0-9][.]?){1,17}0*"
_DATE = "[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}"
_SURE_DATE = "[0-9]{4}(-[0-9]{2}-|/[0-9]{2}/)[0-9]{2}"
_OFFSET = " ?(Z|[+-][0-9]{2}(:?[0-9]{2})?)"
# What a column may be taken for. Those whose ranks share their tens widen to the higher one.
_RANKS = {
    10: (f"-?{_WHOLE}", "NUMBER"),
    11: (f"{_DECIMAL}({_EXPONENT})?", "FLOAT"),
    20: ("true|false|True|False|TRUE|FALSE", "BOOLEAN"),
    30: (_SURE_DATE, "DATE"),
    31: (f"{_SURE_DATE}[ T][0-9]{{2}}:[0-9:.]+", "TIMESTAMP_NTZ"),
    40: (f"{_SURE_DATE}[ T][0-9]{{2}}:[0-9:.]+{_OFFSET}", "TIMESTAMP_TZ"),
}
_TEXT_RANK = 99


@dataclass(frozen=True)
class Conversion:
    """`value` never fails. It is right wherever `fits` holds; elsewhere `advice` says what to do."""

    value: str
    fits: str = TRUE
    advice: Message | str = ""
    # A pattern of values that are sure to fit, which spares most rows the conversion.
    usual: str | None = None

    def fails(self, raw: str, present: str) -> str:
        """Whether a value does not fit. `raw` is its text as it was read, and `present` is NULL if there is none."""
        misfit = f"{present} IS NOT NULL AND NOT COALESCE({self.fits}, FALSE)"
        return f"IFF({_like(raw, self.usual)}, FALSE, {misfit})" if self.usual else misfit


def _like(text: str, pattern: str) -> str:
    return f"REGEXP_LIKE({text}, {literal(pattern)})"


def _clock(scale: int | None) -> str:
    return f"[0-9]{{1,2}}:[0-9]{{2}}(:[0-9]{{2}}([.][0-9]{{0,{9 if scale is None else scale}}}0*)?)?"


def _dashed(text: str) -> str:
    """A date that starts with its year has one reading, so its slashes or dots become the dashes of ISO 8601."""
    pattern, dashed = literal("^([0-9]{4})[/.]([0-9]{1,2})[/.]"), literal(r"\1-\2-")
    return f"REGEXP_REPLACE({text}, {pattern}, {dashed})"


def format_for(type_: DataType, options: FileOptions) -> str | None:
    """The declared spelling of this type's values, if there is one."""
    if type_.family in TIMESTAMPS:
        return options.timestamp_format
    return {"DATE": options.date_format, "TIME": options.time_format}.get(type_.family)


def convert(text: str, type_: DataType, options: FileOptions) -> Conversion:
    """`text` is trimmed, and NULL if it is empty."""
    match type_.family:
        case "NUMBER" | "FLOAT":
            return _number(text, type_)
        case "DATE" | "TIME":
            return _date_or_time(text, type_, format_for(type_, options))
        case family if family in TIMESTAMPS:
            return _timestamp(text, type_, options)
        case family if family in SEMI_STRUCTURED:
            return semi_structured(f"TRY_PARSE_JSON({text})", type_)
        case "BINARY":
            value = f"TRY_TO_BINARY({text}, {literal(options.binary_format.replace('UTF8', 'UTF-8'))})"
        case "GEOGRAPHY" | "GEOMETRY":
            value = f"TRY_TO_{type_.family}({text})"
        case _:
            value = f"TRY_CAST({text} AS {type_})"
    return Conversion(value, f"{value} IS NOT NULL", "Correct the value, or convert it in transform.derive.")


def semi_structured(variant: str, type_: DataType) -> Conversion:
    value = variant if type_.family == "VARIANT" else f"AS_{type_.family}({variant})"
    return Conversion(value, f"{value} IS NOT NULL", "It should be JSON of that kind.")


def _number(text: str, type_: DataType) -> Conversion:
    advice = Message(
        "Leading zeros, separators and further digits are not dropped unasked: keep the column as text, give it a "
        "wider type, or convert it in transform.cast or transform.derive. If the text means NULL, list it in ",
        option("null_values"),
        ".",
    )
    if type_.family == "FLOAT":
        value = f"TRY_TO_DOUBLE({text})"
        digits = f"{_like(text, _FITS_FLOAT)} OR ({_like(text, _FRACTION_FITS_FLOAT)} AND ABS({value}) < {2**53})"
        plain = f"{_like(text, f'{_DECIMAL}({_EXPONENT})?')} AND ({digits})"
        return Conversion(
            value, f"({plain} OR LOWER({text}) IN ('nan', 'inf', '-inf', 'infinity', '-infinity'))", advice
        )
    value = f"TRY_CAST({text} AS {type_})"
    exact = _like(text, f"[+-]?({_WHOLE}|{_WHOLE}?[.][0-9]{{0,{type_.scale or 0}}}0*)")
    scientific = f"{_like(text, _DECIMAL + _EXPONENT)} AND CAST({value} AS FLOAT) = TRY_TO_DOUBLE({text})"
    places = min((type_.size or 38) - (type_.scale or 0), 18)
    usual = f"0|-?[1-9][0-9]{{0,{places - 1}}}" if places else None
    return Conversion(value, f"{value} IS NOT NULL AND ({exact} OR {scientific})", advice, usual)


def _date_or_time(text: str, type_: DataType, spelling: str | None) -> Conversion:
    declared = option(f"{type_.family.lower()}_format")
    if spelling:
        value = f"TRY_TO_{type_.family}({text}, {literal(spelling)})"
        return Conversion(
            f"CAST({value} AS {type_})", f"{value} IS NOT NULL", Message("It does not follow ", declared, ".")
        )
    if type_.family == "DATE":
        # Eight digits that start with the day or the month would have the century for a month.
        shape = f"({_DATE.replace('-[', '[-/.][')})([ T]0?0:00(:00([.]0*)?)?)?|(19|20)[0-9]{{6}}"
        day = f"REGEXP_SUBSTR({_dashed(text)}, '^[0-9-]+')"
        iso = f"TRY_TO_DATE({text}, 'YYYY-MM-DD')"
        other = f"IFF({_like(text, '[0-9]{8}')}, TRY_TO_DATE({text}, 'YYYYMMDD'), TRY_TO_DATE({day}, 'YYYY-MM-DD'))"
        value = f"COALESCE({iso}, {other})"
    else:
        value, shape = f"CAST(TRY_TO_TIME({text}, 'AUTO') AS {type_})", _clock(type_.scale)
    advice = Message(
        "Only the year or the hour first is read unasked: declare another spelling in ",
        declared,
        ", such as DD/MM/YYYY or HH24.MI.",
    )
    return Conversion(value, f"{value} IS NOT NULL AND {_like(text, shape)}", advice)


def _timestamp(text: str, type_: DataType, options: FileOptions) -> Conversion:
    """An offset is neither dropped nor made up, unless the contract names the time zone."""
    spelling, zone = options.timestamp_format, options.timezone and literal(options.timezone)
    text = text if spelling else _dashed(text)
    local, zoned = (f"TRY_TO_TIMESTAMP_{kind}({text}, {literal(spelling or 'AUTO')})" for kind in ("NTZ", "TZ"))
    if spelling:
        is_local, is_zoned = ("FALSE", "TRUE") if "TZH" in spelling.upper() else ("TRUE", "FALSE")
    else:
        is_local = _like(text, f"{_DATE}([ T]{_clock(type_.scale)})?")
        is_zoned = _like(text, f"{_DATE}[ T]{_clock(type_.scale)}{_OFFSET}")
    if type_.family in ZONED:
        utc = f"TO_VARCHAR(CONVERT_TIMEZONE({zone}, 'UTC', {local}), '{TIMESTAMP_FORMAT}')"
        value, fits = zoned, is_zoned
        other, other_fits = f"TO_TIMESTAMP_TZ({utc} || ' +00:00', '{ZONED_FORMAT}')", is_local
    else:
        value, fits = local, is_local
        other, other_fits = f"CAST(CONVERT_TIMEZONE({zone}, {zoned}) AS TIMESTAMP_NTZ)", is_zoned
    if zone:
        value, fits = f"IFF({fits}, {value}, {other})", f"({fits} OR {other_fits})"
    converted = f"CAST({value} AS {type_})"
    advice = Message(
        "Declare any spelling but ISO 8601 in ",
        option("timestamp_format"),
        ". An offset is neither dropped nor assumed, nor a fraction rounded: ",
        option("timezone"),
        " names the zone of times that have none.",
    )
    return Conversion(converted, f"{fits} AND {converted} {f'= {value}' if spelling else 'IS NOT NULL'}", advice)


def before_cast(raw: str, text: str, type_: DataType, options: FileOptions) -> Conversion:
    """The check of text that transform.cast will convert. That may round, but it may not guess a day or a month."""
    raw = _dashed(raw) if type_.family in TEMPORAL else raw
    fits = f"{text} IS NOT NULL AND TRY_CAST({raw} AS {type_}) IS NOT NULL"
    advice = Message(
        "transform.cast cannot convert it. If the text means NULL, list it in ", option("null_values"), "."
    )
    if type_.family in TEMPORAL:
        fits += f" AND NOT {_like(text, '[0-9]{1,2}/[0-9]{1,2}/.*|[0-9]{8}')}"
        advice = Message(advice, " Declare how dates are spelled in ", option("date_format"), " or timestamp_format.")
    return Conversion(raw, fits, advice)


def rank(text: str, options: FileOptions, *, only_temporal: bool) -> str:
    """What one value looks like. `ranked_type` makes a type of a column's lowest and highest."""
    tests = {
        number: _like(text, pattern)
        for number, (pattern, family) in _RANKS.items()
        if family in TEMPORAL or not only_temporal
    }
    if not only_temporal:
        tests[10] += f" AND LENGTH({text}) < 39"
        tests[11] += f" AND {_number(text, DataType('FLOAT')).fits}"
    declared = {}
    if spelling := options.timestamp_format:
        del tests[31], tests[40]
        declared[40 if "TZH" in spelling.upper() else 31] = (
            f"TRY_TO_TIMESTAMP_NTZ({text}, {literal(spelling)}) IS NOT NULL"
        )
    if options.date_format:
        del tests[30]
        declared[30] = f"TRY_TO_DATE({text}, {literal(options.date_format)}) IS NOT NULL"
    cases = " ".join(f"WHEN {test} THEN {number}" for number, test in (declared | tests).items())
    return f"CASE WHEN {text} IS NULL THEN NULL {cases} ELSE {_TEXT_RANK} END"


def ranked_type(lowest: int | None, highest: int | None) -> DataType | None:
    """None if the column is text, or has no value to go by."""
    if lowest is None or highest is None or highest == _TEXT_RANK or lowest // 10 != highest // 10:
        return None
    return DataType.parse(_RANKS[highest][1])
