"""Whose progress is this? Tells an edited contract from a second contract that feeds the same target."""

from __future__ import annotations

from itertools import product
from typing import Any

from ..errors import StateError
from ..sql import fragments
from ..sql.selection import INTERVAL_PARAMETERS, selecting_text
from .context import Run, digest

Entry = dict[str, Any]


def keeps_progress(run: Run) -> bool:
    return bool(run.contract.watermark) or run.contract.source.kind == "incremental_files"


def own_entry(run: Run) -> Entry:
    """This contract's entry in the target's memory, added if it is new. It has an `id`, and `mark` once one is set."""
    entries: list[Entry] = run.state.memory.setdefault("feeds", [])
    me = _describe(run)
    entry = _recognise(me, entries)
    if entry is None:
        if keeps_progress(run):
            _require_distinct(run, me, [other for other in entries if other["keeps_progress"]])
        entry = {"id": digest([me, run.state.next_commit])}
        entries.append(entry)
    entry.update({key: value for key, value in me.items() if value is not None or key not in entry})
    return entry


def _describe(run: Run) -> Entry:
    contract, source = run.contract, run.contract.source
    query = source.query if source.kind == "sql" else None
    if query:
        tables = fragments.tables_in(query) + [
            ref for kind, ref in fragments.PLACEHOLDER.findall(query) if kind != "param"
        ]
    else:
        reference = source.reference and source.reference.key
        tables = [
            str(reference or source.table or source.path or source.options.get("stage") or digest(source.http_url))
        ]
    selection = selecting_text(contract)
    arguments = {
        name: run.parameters.get(name) if keeps_progress(run) else None
        for name in sorted(fragments.parameters_in(selection) - INTERVAL_PARAMETERS)
    }
    outputs = [*(fragments.projections(query) if query else ()), *contract.transform.derive.items()]
    outputs += [name.upper() for name in contract.select_columns]
    outputs += map(str, contract.effective_shape.arrays if contract.effective_shape else ())
    return {
        "key": contract.snowflake.state_key and run.fill_text(contract.snowflake.state_key),
        "name": source.name,
        "label": contract.label or run.options.label,
        "places": [digest(place) for place in (contract.place, run.options.label) if place],
        "tables": sorted({name if "/" in name else name.upper().replace('"', "") for name in tables}),
        "selection": digest([sorted(map(str.upper, tables)), selection]),
        "arguments": digest(arguments) if arguments else "",
        "outputs": sorted({digest(output)[:8] for output in (*outputs, *contract.column_mapping.items())}),
        "keeps_progress": keeps_progress(run),
    }


def _differ(me: Entry, other: Entry, field: str) -> bool:
    return bool(me[field] and other[field] and me[field] != other[field])


def _agree(me: Entry, other: Entry, field: str) -> bool:
    return bool(me[field]) and me[field] == other[field]


def _overlap(me: Entry, other: Entry, parts: int = 3) -> bool:
    """Whether both read a table whose name agrees in its last `parts` parts, as far as both give them."""

    def backwards(name: str) -> list[str]:
        return [name] if "/" in name else name.split(".")[::-1][:parts]

    pairs = list(product(map(backwards, me["tables"]), map(backwards, other["tables"])))
    return not pairs or any(mine[: len(theirs)] == theirs[: len(mine)] for mine, theirs in pairs)


def _recognise(me: Entry, entries: list[Entry]) -> Entry | None:
    if me["key"]:
        for entry in entries:
            if me["key"] in (entry["key"], entry["id"]):
                return entry
        entries = [entry for entry in entries if not entry["key"]]
    entries = [entry for entry in entries if not _differ(me, entry, "arguments")]

    def named_apart(entry: Entry) -> bool:
        return _differ(me, entry, "label") or _differ(me, entry, "name")

    def named_alike(entry: Entry) -> bool:
        return not named_apart(entry) and (_agree(me, entry, "name") or _agree(me, entry, "label"))

    def elsewhere(entry: Entry) -> bool:
        """A label holds only the file's last folder, so two files can share one."""
        return bool(me["places"] and entry["places"]) and set(me["places"]).isdisjoint(entry["places"])

    same_rows = [entry for entry in entries if entry["selection"] == me["selection"]]
    unchanged = [entry for entry in same_rows if entry["outputs"] == me["outputs"]]
    in_place = [entry for entry in entries if named_alike(entry) and not elsewhere(entry)]
    edited = [entry for entry in in_place if _overlap(me, entry) and not me["key"]]
    grown = [entry for entry in same_rows if set(entry["outputs"]) <= set(me["outputs"]) and not named_apart(entry)]
    for matches in ([entry for entry in unchanged if named_alike(entry)], unchanged, edited, grown):
        if len(matches) == 1:
            return matches[0]
    return None


def _require_distinct(run: Run, me: Entry, others: list[Entry]) -> None:
    for other in others if not me["key"] else ():
        same_name = _agree(me, other, "label") or _agree(me, other, "name")
        if _differ(me, other, "name") or (other["key"] and not same_name):
            continue
        known_as = other["name"] or other["label"] or ", ".join(other["tables"])
        if same_name or _overlap(me, other, parts=1):
            raise StateError(
                f"{run.target.dotted} has stored progress for {known_as}, and this contract reads other rows or has "
                "other parameters. Is it an edit of that contract or a second one? Set extensions.snowflake.state_key: "
                f'"{other["key"] or other["id"]}" continues from that progress, and any new name starts its own '
                "(it may hold {{ param:name }})."
            )
        run.warn("NEW_PROGRESS", f"This contract starts its own progress on {run.target.dotted}, beside {known_as}.")
