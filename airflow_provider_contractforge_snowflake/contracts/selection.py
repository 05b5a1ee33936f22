"""Choosing some of a project's steps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase

from ..errors import ContractError
from .faults import suggestion
from .graph import GraphStep
from .vocabulary import as_list

Selectors = str | Sequence[str] | None
_CHANGED = "changed:"


def select_steps(
    steps: Sequence[GraphStep],
    select: Selectors = None,
    exclude: Selectors = None,
    changed_since: Callable[[str], set[str]] | None = None,
) -> list[GraphStep]:
    """The steps that any of `select` and none of `exclude` match. Order through a step left out is kept.

    A selector is a step's name, `layer:NAME` or `tag:NAME`, in any letter case and with `*` for any text, or else
    `changed:REVISION`. A `+` before it adds all that is upstream, and one after it all that is downstream.
    """
    if select is None and not exclude:
        return list(steps)
    chosen = {step.name for step in steps} if select is None else _matching(steps, as_list(select), changed_since)
    chosen -= _matching(steps, as_list(exclude), changed_since)
    # That nothing has changed is an answer.
    if not chosen and not any(_CHANGED in str(selector).lower() for selector in as_list(select)):
        taken = "all" if select is None else ", ".join(as_list(select)) or "none"
        left_out = ", ".join(as_list(exclude)) or "none"
        raise ContractError(f"The selection leaves no step: it takes {taken}, and excludes {left_out}.")
    stands_for: dict[str, tuple[str, ...]] = {}
    kept = []
    for step in steps:
        upstream = tuple(dict.fromkeys(name for direct in step.upstream for name in stands_for[direct]))
        stands_for[step.name] = (step.name,) if step.name in chosen else upstream
        if step.name in chosen:
            kept.append(step._replace(upstream=upstream))
    return kept


def _matching(
    steps: Sequence[GraphStep], selectors: Iterable[str], changed_since: Callable[[str], set[str]] | None
) -> set[str]:
    found: set[str] = set()
    for selector in (str(selector).strip() for selector in selectors):
        bare = selector.strip("+")
        if not bare.lower().startswith(_CHANGED):
            direct = _named(steps, selector)
        elif changed_since:
            direct = changed_since(bare[len(_CHANGED) :])
        else:
            raise ContractError(f"The selector {selector!r} is for the command line. A DAG does not read git.")
        above, below = set(direct), set(direct)
        for step in reversed(steps) if selector.startswith("+") else ():
            above.update(step.upstream if step.name in above else ())
        for step in steps if selector.endswith("+") else ():
            below.update(() if below.isdisjoint(step.upstream) else (step.name,))
        found |= above | below
    return found


def _named(steps: Sequence[GraphStep], selector: str) -> set[str]:
    pattern = selector.strip("+").lower()
    labels = {step.name: _labels(step, pattern.startswith(("layer:", "tag:"))) for step in steps}
    if direct := {name for name, own in labels.items() if any(fnmatchcase(label, pattern) for label in own)}:
        return direct
    known = dict.fromkeys(label for own in labels.values() for label in own)
    raise ContractError(f"The selector {selector!r} matches no step; {suggestion(pattern, known)}")


def _labels(step: GraphStep, kinds: bool) -> list[str]:
    labels = [f"layer:{step.layer}", *(f"tag:{tag}" for tag in step.tags)] if kinds else [step.name]
    return [label.lower() for label in labels]
