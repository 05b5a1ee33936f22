"""The staged batch: the rows that rules, quarantine, write and counts all see, and the SQL that asks about them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from .conditions import FALSE, TRUE, all_of, any_of, none_of
from .fragments import STAGING_TABLE, embed, has_window
from .preparation import comparable
from .quoting import ZONED_FORMAT, Table, literal, quote, quote_all
from .relation import BOOLEAN, SKIP, Expressions, Relation, select_from
from .rules import Rule
from .schema import NO_COLLATION, Pair, column_list
from .types import SEMI_STRUCTURED, Column, as_text, long_float_text

# True on a row that breaks no rule and that the target already holds. Only its key was staged.
SAME = "__CF_SAME"
REDACTED = "__redacted__"
# Snowflake's JSON has 16 digits of a FLOAT, so a payload keeps long ones under this key too.
EXACT = "__exact__"
SAMPLE_SIZE = 5


@dataclass(frozen=True)
class Profile:
    """What one query found in a batch.

    :param held: Of the rows to write, those that the target was seen to hold already.
    :param deleted: The rows that a stream reports as deleted.
    :param replaced: The old halves of a stream's updates.
    :param answers: The value of each question that was asked, by its key.
    """

    read: int = 0
    deduplicated: int = 0
    quarantined: int = 0
    held: int = 0
    deleted: int = 0
    replaced: int = 0
    answers: Mapping[str, Any] = field(default_factory=dict)

    @property
    def to_write(self) -> int:
        return self.read - self.deduplicated - self.quarantined


class Total(str):
    """A query for one aggregate of a whole table. A profile answers all those of one table in one pass."""

    aggregate: str
    table: Table

    def __new__(cls, aggregate: str, table: Table) -> Self:
        query = super().__new__(cls, f"SELECT {aggregate} FROM {table}")
        query.aggregate, query.table = aggregate, table
        return query


@dataclass(frozen=True)
class TemporaryTable:
    """A temporary table and the query that fills it."""

    table: Table
    relation: Relation

    @property
    def is_filled(self) -> bool:
        """Whether a source has landed its rows in this very table, and they need no preparation."""
        return self.relation.sql == f"SELECT * FROM {self.table}"

    def create_filled(self) -> str:
        """The table may take the place of the one that it is made from, which saves dropping that."""
        create = "CREATE OR REPLACE" if str(self.table) in self.relation.sql else "CREATE"
        return f"{create} TEMPORARY TABLE {self.table} {NO_COLLATION} AS\n{self.relation.sql}"

    def create_empty(self) -> str:
        """Declared column by column, since even an empty CTAS would move a stream's offset."""
        columns = [Column(name, self.relation.type_of(name)) for name in self.relation.types]
        return f"CREATE TEMPORARY TABLE {self.table} ({column_list(columns)}) {NO_COLLATION}"

    def fill(self) -> str:
        return f"INSERT INTO {self.table} ({quote_all(self.relation.types)})\n{self.relation.sql}"


@dataclass(frozen=True)
class Batch(TemporaryTable):
    """The prepared rows with their rules. Make one with `Batch.of`."""

    rules: Sequence[Rule]

    @classmethod
    def of(cls, table: Table, relation: Relation, rules: Sequence[Rule]) -> Batch:
        """Store what the user's row expressions say, for a lookup or a random number could answer otherwise later."""
        stored = {index: rule for index, rule in enumerate(rules) if rule.broken and rule.fragment}
        flags = {f"__CF_RULE_{index}": (rule.broken or "", BOOLEAN) for index, rule in stored.items()}
        fragments = [rule.fragment or "" for rule in stored.values()]
        if SKIP in relation.types and any(map(has_window, fragments)):
            relation = _flag_judged_rows(relation, flags, fragments)
        else:
            relation = relation.extend(flags, *fragments)
        rules = [replace(r, broken=f"__CF_RULE_{index}") if index in stored else r for index, r in enumerate(rules)]
        return cls(table, relation, rules)

    @cached_property
    def judged(self) -> str:
        return f"{SKIP} IS NULL" if SKIP in self.relation.types else TRUE

    @cached_property
    def whole(self) -> str:
        """Judged rows that were staged with all their values."""
        return all_of(self.judged, f"NOT {SAME}" if SAME in self.relation.types else TRUE)

    def _broken(self, *effects: str) -> list[str]:
        return [rule.broken for rule in self.rules if rule.broken and rule.effect in effects]

    @cached_property
    def quarantined(self) -> str:
        broken = self._broken("quarantine")
        return f"({all_of(self.whole, any_of(broken))})" if broken else FALSE

    @cached_property
    def passed(self) -> str:
        """Rows that the target is to hold, whether or not it does already."""
        return all_of(self.judged, none_of([self.quarantined]))

    @cached_property
    def to_write(self) -> str:
        return all_of(self.whole, none_of(self._broken("quarantine")))

    @cached_property
    def offending(self) -> str:
        return any_of(self._broken("stop", "quarantine", "warn"))

    @cached_property
    def harmless(self) -> str:
        """Rows that neither stop the run nor go to quarantine."""
        return none_of(self._broken("stop", "quarantine"))

    @property
    def judged_by_row(self) -> bool:
        """Whether every rule can be settled from the offending rows and a count of the rest."""
        return not any(rule.measure or rule.query or rule.call for rule in self.rules)

    def with_keys_only_if_held(self, target: Table, keys: Sequence[Pair], compared: Sequence[Pair]) -> Batch:
        """Stage only the key of a clean row that the target already holds: NULLs cost next to nothing to store."""
        kept = {pair.source.name for pair in keys} | {name for rule in self.rules for name in rule.repeated}
        held = ", ".join(f"{quote(pair.target.name)} AS __CF_KEY_{index}" for index, pair in enumerate(keys))
        theirs = ", ".join(comparable(quote(pair.target.name), pair.target.type) for pair in compared)
        ours = ", ".join(comparable(pair.value(), pair.target.type) for pair in compared)
        matches = " AND ".join(f"{pair.value()} = __CF_KEY_{index}" for index, pair in enumerate(keys))
        join = (
            f"AS R LEFT JOIN (SELECT DISTINCT {held}, HASH({theirs}) AS __CF_HELD FROM {target}) AS __CF_TARGET "
            f"ON {matches} AND HASH({ours}) = __CF_HELD"
        )
        same = all_of("__CF_HELD IS NOT NULL", none_of(self._broken("stop", "quarantine", "warn")))
        marked = self.relation.extend({SAME: (same, BOOLEAN)}, tail=join)
        emptied = {
            name: (f"IFF({SAME}, NULL, {quote(name)})", marked.types[name]) for name in marked.names if name not in kept
        }
        return replace(self, relation=marked.extend(emptied))

    def repeats(self, key: Sequence[str], among: str, above: int = 1) -> str:
        """A query for the keys that occur more than `above` times, with `__CF_TIMES`."""
        names = quote_all(key)
        return (
            f"SELECT {names}, COUNT(*) AS __CF_TIMES FROM {self.table} WHERE {among} "
            f"GROUP BY {names} HAVING COUNT(*) > {above}"
        )

    def unique_among(self, rule: Rule) -> str:
        """The rows that a uniqueness rule compares. A quarantined row without a key repeats nothing."""
        keyless = any_of(f"{quote(name)} IS NULL" for name in rule.repeated)
        counts = TRUE if self.quarantined is FALSE else f"NOT ({self.quarantined} AND {keyless})"
        return all_of(self.judged, rule.among, counts)

    def samples(self, key: Sequence[str], among: str, shown: Sequence[str], above: int = 1) -> str:
        """A few repeated keys: the `shown` columns as text, then how often each occurs."""
        texts = [as_text(quote(name), self.relation.type_of(name)) for name in shown]
        return (
            f"SELECT {', '.join([*texts, '__CF_TIMES'])} FROM ({self.repeats(key, among, above)}) "
            f"ORDER BY {quote_all(key)} LIMIT {SAMPLE_SIZE}"
        )

    def rule_query(self, rule: Rule) -> str | None:
        """A query whose number of rows is the rule's value, if the rule is of that kind."""
        if rule.repeated:
            return self.repeats(rule.repeated, self.unique_among(rule))
        if rule.query:
            return rule.query.replace(STAGING_TABLE, self.as_staging_table(rule.query, among=rule.among))
        return None

    def as_staging_table(self, *fragments: str, among: str = TRUE) -> str:
        """The judged rows without our own columns, to stand where the user's SQL names a table."""
        names = self.relation.names
        visible = Relation(select_from(names, self.table, all_of(self.judged, among)), dict.fromkeys(names))
        scope = visible.scope(*fragments)
        return str(self.table) if len(names) == len(self.relation.types) and scope == visible.scope() else scope

    def profile(self, aggregates: Mapping[str, str], queries: Mapping[str, str]) -> tuple[str, list[str]]:
        """One query for every rule and the given extras, and the key of each column of its single row.

        `aggregates` range over all staged rows. Each of `queries` gives one value.
        """
        whole = dict(aggregates)
        judged, queries = {}, dict(queries)
        for index, rule in enumerate(self.rules):
            if rule.broken:
                whole[f"rule {index}"] = f"COUNT_IF({all_of(self.whole, rule.broken)})"
            elif rule.measure and rule.among is not TRUE:
                rows = self.as_staging_table(rule.fragment or "", among=rule.among)
                queries[f"rule {index}"] = f"SELECT {rule.measure} FROM {rows}"
            elif rule.measure:
                judged[f"rule {index}"] = rule.measure
            elif query := self.rule_query(rule):
                queries[f"rule {index}"] = count_of(query)
        fragments = [rule.fragment for rule in self.rules if rule.measure and rule.fragment]
        if self.judged is TRUE and not fragments:
            whole, judged = whole | judged, {}
        # Two rules that ask the same thing share a column.
        aliases = {sql: f"__CF_{index}" for index, sql in enumerate({**whole, **queries}.values())}
        passes = {self.table: [f"{sql} AS {aliases[sql]}" for sql in dict.fromkeys(whole.values())]}
        subqueries = []
        for sql in dict.fromkeys(queries.values()):
            if isinstance(sql, Total):
                passes.setdefault(sql.table, []).append(f"{sql.aggregate} AS {aliases[sql]}")
            else:
                subqueries.append(f"SELECT ({sql}) AS {aliases[sql]}")
        parts = [*(f"SELECT {', '.join(items)} FROM {table}" for table, items in passes.items()), *subqueries]
        chosen = {key: aliases[sql] for key, sql in {**whole, **queries}.items()}
        if judged:
            own = {key: f"__CF_JUDGED_{index}" for index, key in enumerate(judged)}
            items = ", ".join(f"{judged[key]} AS {alias}" for key, alias in own.items())
            parts.append(f"SELECT {items} FROM {self.as_staging_table(*fragments)}")
            chosen |= own
        sources = " CROSS JOIN ".join(f"({part}) AS P{index}" for index, part in enumerate(parts))
        return f"SELECT {', '.join(chosen.values())} FROM {sources}", list(chosen)

    def quarantine_columns(self, hidden: Collection[str], reference: str) -> dict[str, str]:
        """What ctrl_ingestion_quarantine gets of a row: every rule it broke, and its values but the `hidden` ones."""
        rules = [rule for rule in self.rules if rule.effect == "quarantine"]

        def listed(texts: Sequence[str]) -> str:
            items = ", ".join(f"IFF({r.broken}, {literal(text)}, NULL)" for r, text in zip(rules, texts, strict=True))
            return f"ARRAY_TO_STRING(ARRAY_CONSTRUCT_COMPACT({items}), ',')"

        shown = [column for column in self.relation.columns if column.name not in hidden]
        fields = [f"{literal(column.name)}, {_json_value(column)}" for column in shown]
        if left_out := [name for name in self.relation.names if name in hidden]:
            fields.append(f"{literal(REDACTED)}, ARRAY_CONSTRUCT({', '.join(map(literal, left_out))})")
        payload = f"OBJECT_CONSTRUCT_KEEP_NULL({', '.join(fields)})"
        if floats := [column.name for column in shown if column.type.family == "FLOAT"]:
            items = ", ".join(f"{literal(name)}, {long_float_text(quote(name))}" for name in floats)
            exact = f"NULLIF(TO_JSON(OBJECT_CONSTRUCT({items})), '{{}}')"
            payload = f"OBJECT_INSERT({payload}, {literal(EXACT)}, PARSE_JSON({exact}))"
        return {
            "rule_name": "CASE " + " ".join(f"WHEN {rule.broken} THEN {literal(rule.name)}" for rule in rules) + " END",
            "error_reason": listed([rule.message or rule.kind for rule in rules]),
            "reason": listed([rule.name for rule in rules]),
            "record_payload": f"TO_JSON({payload})",
            "record_ref": f"{literal(reference)} || UUID_STRING()",
        }


def _flag_judged_rows(relation: Relation, flags: Expressions, fragments: Sequence[str]) -> Relation:
    """A window function in a rule must not see the rows that are skipped."""
    judged, skipped = (
        replace(relation, sql=select_from(relation.types, "CF_ROWS", f"{SKIP} IS {test}"))
        for test in ("NULL", "NOT NULL")
    )
    judged, skipped = judged.extend(flags, *fragments), skipped.extend(dict.fromkeys(flags, ("FALSE", BOOLEAN)))
    return replace(judged, sql=f"WITH CF_ROWS AS (\n{relation.sql}\n)\n{judged.sql}\nUNION ALL {skipped.sql}")


def count_of(query: str) -> str:
    return f"SELECT COUNT(*) FROM {embed(query)}"


def _json_value(column: Column) -> str:
    """JSON has no dates or bytes, and Snowflake would write them in the session's formats."""
    if column.type.family == "TIMESTAMP_TZ":
        return f"TO_VARCHAR({quote(column.name)}, '{ZONED_FORMAT}')"
    native = column.type.family in (*SEMI_STRUCTURED, "VARCHAR", "NUMBER", "FLOAT", "BOOLEAN", "FILE")
    return quote(column.name) if native else as_text(quote(column.name), column.type)
