"""What stands in double braces."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...contracts import Contract, Environment
from ...contracts.faults import FieldPath, dotted, suggestion
from ...contracts.texts import DESCRIPTIVE, is_sql, texts_in
from ...contracts.vocabulary import VARIABLE
from ...environments.filling import without_comments
from ..capability import REVIEW, UNSUPPORTED, Capability, Hits

_BRACES = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_KIND = re.compile(r"\{\{\s*(\w+)\s*:\s*[^{}\s]+\s*\}\}")
_NAMES_WITH_PARAMETERS = {("idempotency_key",), ("extensions", "snowflake", "state_key")}
# What other tools write, and ours for it.
_EQUIVALENTS = {
    r"ref\s*\(": "{{ table_ref:layer.table }}",
    r"source\s*\(": "the table's name, whose database an environment can map",
    r"(var|env_var)\s*\(|var\.(value|json)\b|env\s*:|target\.": "{{ var:name }}, with its value in the environment",
    r"this\b|if\s+is_incremental": "a watermark on the source",
    r"config\s*\(": "the contract's own fields, such as mode",
    r"(ds|data_interval_start|data_interval_end|logical_date)\s*\}": r"{{ param:\1 }}",
    r"(ts|execution_date)\b": "{{ param:logical_date }}",
    r"(params\.|parameter\s*:\s*)(\w+)": r"{{ param:\2 }}",
    r"conn\.": "{{ secret:connection/field }}",
}


def _placeholders(contract: Contract) -> Iterator[tuple[FieldPath, str]]:
    data = contract.to_mapping()
    if not re.search(r"\{[{%]", str(data)):
        return
    data["extensions"] = {"snowflake": data.get("extensions", {}).get("snowflake")}
    for path, text in texts_in(data):
        if "{" in text:
            yield from ((path, found) for found in _BRACES.findall(without_comments(text) if is_sql(path) else text))


def _kinds_filled(contract: Contract, path: FieldPath) -> set[str]:
    traits = contract.source.traits
    if path[0] == "source" and traits.external:
        return {"param", "secret"}
    if is_sql(path):
        return {"param", "table_ref"}
    return {"param"} if path in _NAMES_WITH_PARAMETERS or (path[0] == "source" and not traits.in_warehouse) else set()


def _unfilled(contract: Contract, _: Environment) -> Hits:
    for path, written in _placeholders(contract):
        # An HTTP source has a stricter rule of its own.
        elsewhere = path[0] == "target" or (path[0] == "source" and contract.source.traits.reader == "http")
        if elsewhere or path[0] in DESCRIPTIVE or VARIABLE.fullmatch(written):
            continue
        if not ((ours := _KIND.fullmatch(written)) and ours[1] in _kinds_filled(contract, path)):
            yield dotted(path), f"{written[:80]} is not filled in here.{_equivalent(written)}"


def _equivalent(written: str) -> str:
    for theirs, ours in _EQUIVALENTS.items():
        if found := re.match(theirs, written[2:].lstrip("- \t\n")):
            return f" In its place, use {found.expand(ours)}."
    return ""


def _unknown_variables(contract: Contract, environment: Environment) -> Hits:
    known = environment.snowflake.variables
    for path, written in _placeholders(contract):
        if path[0] != "_metadata" and (found := VARIABLE.fullmatch(written)) and found[1] not in known:
            hint = f"; {suggestion(found[1], known)}" if known else "."
            yield dotted(path), f"The environment {environment.name!r} has no variable {found[1]!r}{hint}"


def _in_target(contract: Contract, _: Environment) -> Hits:
    for path, written in _placeholders(contract):
        if path[0] == "target" and not VARIABLE.fullmatch(written):
            yield dotted(path), f"{written[:80]} would become part of the name."


ROWS = (
    Capability(
        "VARIABLE_UNKNOWN",
        UNSUPPORTED,
        "environment.parameters.snowflake.variables",
        "Each `{{ var:name }}` needs a value under the environment's `parameters.snowflake.variables`.",
        find=_unknown_variables,
    ),
    Capability(
        "TARGET_PLACEHOLDER",
        UNSUPPORTED,
        "target",
        "A target follows its environment: use `schema_prefix`, `databases` or `{{ var:name }}`.",
        find=_in_target,
    ),
    Capability(
        "PLACEHOLDER_UNFILLED",
        REVIEW,
        "source filter_expression transform quality_rules",
        "A contract is not rendered with Jinja, so this would be used as it is written.",
        find=_unfilled,
    ),
)
