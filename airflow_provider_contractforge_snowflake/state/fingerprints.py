"""Fingerprints of a contract. They come from the user's own words and from named fields, so no upgrade changes them."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Mapping
from typing import Any

from ..contracts import Contract
from ..contracts.transform import Standardize
from ..contracts.vocabulary import SECRET_REF
from ..evidence import to_json
from ..sql import wording
from ..sql.fragments import parameters_in
from ..sql.quoting import new_name
from ..sql.relation import Relation
from ..sql.selection import INTERVAL_PARAMETERS, change_fields, query_of, selecting_fields
from .models import ChangeRules, Selection, TableState

_STANDARDIZE_FLAGS = ("normalize_whitespace", "trim", "lower", "upper", "empty_as_null")


def digest(value: object) -> str:
    """A short fingerprint of plain JSON."""
    return hashlib.sha256(to_json(value).encode()).hexdigest()[:16]


def selection_of(
    contract: Contract, tables: list[str], parameters: Mapping[str, object], qualify: Callable[[str], list[str]]
) -> Selection:
    """`tables` are the full names of those that it reads, and `qualify` gives the three parts of a declared name."""
    fields = selecting_fields(contract)
    if stage := re.match(r"[^/~{:]+(?=/|$)", fields.get("place", "")):
        fields["place"] = ".".join(map(new_name, qualify(stage[0]))) + fields["place"][stage.end() :]
    if auth := contract.source.auth:
        # A token can be replaced. Which secret holds it, and whose it is, tell one tenant from another.
        secrets = sorted({*SECRET_REF.findall(to_json(auth)), *parameters_in(to_json(auth))})
        fields["auth"] = [secrets, *(auth.get(name) for name in ("username", "client_id", "tenant_id", "scope"))]
    if contract.watermark:
        fields["watermark"] = [name.strip('"').upper() for name in contract.watermark.columns]
    names = sorted(parameters_in(to_json([fields, auth])) - INTERVAL_PARAMETERS)
    arguments = digest({name: str(parameters.get(name)) for name in names}) if names else ""
    return Selection(text=digest(_sorted(fields)), tables=sorted(set(tables)), arguments=arguments)


def _sorted(value: Any) -> Any:
    return sorted((str(key), _sorted(item)) for key, item in value.items()) if isinstance(value, dict) else value


def change_rules(contract: Contract) -> ChangeRules | None:
    if not (fields := change_fields(contract)):
        return None
    keys = TableState.of("", contract, has_rows=True).keys
    return ChangeRules(order=digest([keys, fields[1:]]), deletes=digest(fields[0]))


def outputs_of(contract: Contract) -> list[str]:
    """One for each column that the contract computes or picks, so that an edit can be seen to only add some."""
    query, shape = query_of(contract), contract.effective_shape
    outputs: list[object] = [*(wording.select_items(query) if query else ())]
    outputs += [[new_name(name), wording.canonical(sql)] for name, sql in contract.transform.derive.items()]
    outputs += [name.upper() for name in contract.select_columns]
    outputs += [[old.upper(), new.upper()] for old, new in contract.column_mapping.items()]
    outputs += [_sorted(step.to_mapping()) for step in (shape.arrays if shape else ())]
    return sorted({digest(output)[:8] for output in outputs})


def hash_inputs(contract: Contract, relation: Relation, hashed: list[str]) -> str:
    """What a row's hash depends on besides its data. Format 1 stored the same fingerprint."""
    steps, shape, names = contract.transform, contract.effective_shape, {name.upper() for name in hashed}
    texts = [
        *steps.cast.items(),
        *((name, _flags(step)) for name, step in steps.standardize.items()),
        *((name, str(parts)) for name, parts in steps.composite_keys.items()),
    ]
    entries = sorted((name.upper(), text) for name, text in texts if name.upper() in names)
    derived = sorted(names & set(map(str.upper, steps.derive)))
    types = [(type_.family, type_.scale if type_.family == "NUMBER" else 0) for type_ in map(relation.type_of, hashed)]
    return digest([entries, derived, types, shape and shape.to_mapping()])


def _flags(step: Standardize) -> str:
    names = dict.fromkeys([*_STANDARDIZE_FLAGS, *sorted(step.model_fields_set)])
    return " ".join(f"{name}={getattr(step, name)}" for name in names)
