"""Type 2 history as a function of events: each key's events are put in order, and a change opens a version."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from .batch import Total
from .conditions import TRUE, all_of, any_of
from .ordering import compare, magnitude
from .preparation import comparable
from .quoting import Table, literal, quote, quote_all
from .relation import BOOLEAN, INTEGER, TEXT, Relation, same_keys
from .types import TIMESTAMPS, Column, DataType, distinct_text, row_hash

AT, DELETE, COMMIT = "__CF_AT", "__CF_DELETE", "__CF_COMMIT"
# Of an incoming event: a stream reported its row gone or back, and the commit that read it before a quarantine.
GONE, READ = "__CF_GONE", "__CF_READ"
_FLAGS = ("__CF_NEW", "__CF_LATE", "__CF_OPENS", "__CF_CLOSES", "__CF_HELD", "__CF_WAS_CURRENT")
INCOMING = "CF_INCOMING"
# Two values of such a type are equal only if their texts are, and compare much faster than these.
_EXACT = ("NUMBER", "BOOLEAN", "DATE", "TIME", "BINARY", *TIMESTAMPS)


@dataclass(frozen=True)
class History:
    """The SQL of one historical target. All names are the target's.

    :param columns: Its business columns, those that the batch lacks included.
    :param controls: Its own columns by their role. It has at least VALID_FROM and VALID_TO.
    :param dated: Events carry their own time. Otherwise it is the time of the run that read them.
    :param added: For a column, the commit before which an event is the same one whatever it now holds there.
    :param replayed: The incoming events come out of quarantine, and have `READ`.
    :param mirror: Where the source's deletes close keys: the effective column, if there is one, and the run's time.
    """

    target: Table
    columns: Sequence[Column]
    controls: Mapping[str, Column]
    keys: Sequence[str]
    tracked: Sequence[str]
    sequence: str | None
    dated: bool
    added: Mapping[str, int]
    replayed: bool
    mirror: tuple[str | None, str] | None = None

    @cached_property
    def _types(self) -> dict[str, DataType]:
        return {column.name: column.type for column in self.columns}

    @property
    def _sequences(self) -> list[str]:
        return [self.sequence] if self.sequence else []

    @property
    def event_columns(self) -> list[Column]:
        """An event's columns, with numbers at full width so that widening the target needs no change here."""
        roomy = [Column(column.name, column.type.roomy) for column in self.columns]
        return [*roomy, Column(AT, self.controls["VALID_FROM"].type), Column(DELETE, BOOLEAN), Column(COMMIT, INTEGER)]

    def _control(self, role: str) -> str:
        return quote(self.controls[role].name)

    def _values(self, present: Collection[str]) -> str:
        return ", ".join(
            quote(c.name) if c.name in present else f"CAST(NULL AS {c.type}) AS {quote(c.name)}" for c in self.columns
        )

    def stored_events(self, table: Table, present: Collection[str]) -> str:
        return f"SELECT {self._values(present)}, {AT}, {DELETE}, {COMMIT} FROM {table}"

    def events_of_target(self, present: Collection[str], keys: Table | str | None = None) -> str:
        """The events that the target's own rows stand for, where no others are on record. Of some keys, or of all."""
        rows = f"({self.of_keys(self.target, keys)})" if keys else self.target
        values, start, end = self._values(present), self._control("VALID_FROM"), self._control("VALID_TO")
        following = f"LEAD({start}) OVER (PARTITION BY {quote_all(self.keys)} ORDER BY {start}, {end} NULLS LAST)"
        deleted = [f"COALESCE({end} < {following}, TRUE)"]
        if "CHANGED_COLUMNS" in self.controls and self.controls["CHANGED_COLUMNS"].name in present:
            deleted.append(f"{self._control('CHANGED_COLUMNS')} = 'DELETE'")
        return (
            f"SELECT {values}, {start} AS {AT}, FALSE AS {DELETE}, 0 AS {COMMIT} FROM {rows}\n"
            f"UNION ALL SELECT {values}, {end}, TRUE, -1 FROM {rows} "
            f"QUALIFY {end} IS NOT NULL AND {any_of(deleted)}"
        )

    def erased_keys(self, stored: str, present: Collection[str]) -> Relation:
        """The keys with a stored event that no row of the target stands for, or with a row that no event does.

        `present` are the columns that both the events and the target have.
        """
        start, end = (f"V.{self._control(role)}" for role in ("VALID_FROM", "VALID_TO"))

        def same(names: Iterable[str]) -> str:
            values = (
                f"EQUAL_NULL({', '.join(comparable(f'{side}.{quote(name)}', self._types[name]) for side in 'VE')})"
                for name in names
                if name in present and name not in self.keys
            )
            return all_of(same_keys(self.keys, "V", "E"), *values)

        covers = f"{same(self.tracked)} AND E.__CF_FROM BETWEEN {start} AND COALESCE({end}, E.__CF_FROM)"
        sql = (
            f"WITH CF_STORED AS ({self._placed(f'({stored})')})\n"
            f"SELECT {quote_all(self.keys, 'E.')} FROM CF_STORED AS E LEFT JOIN {self.target} AS V ON {covers} "
            f"WHERE NOT E.{DELETE} AND {start} IS NULL\n"
            f"UNION SELECT {quote_all(self.keys, 'V.')} FROM {self.target} AS V LEFT JOIN CF_STORED AS E "
            f"ON {same(self._types)} AND E.__CF_FROM = {start} WHERE E.__CF_FROM IS NULL"
        )
        return Relation(sql, {column.name: column.type for column in self.event_columns if column.name in self.keys})

    def of_keys(self, rows: Table | str, keys: Table | str, *, listed: bool = True) -> str:
        """The rows whose key is in a table of keys, or those whose key is not."""
        exists = f"EXISTS (SELECT 1 FROM {keys} AS K WHERE {same_keys(self.keys, 'K', 'E')})"
        return f"SELECT * FROM {rows} AS E WHERE {exists if listed else f'NOT {exists}'}"

    def forget(self, events: Table, keys: Table) -> str:
        return f"DELETE FROM {events} USING {keys} AS K WHERE {same_keys(self.keys, quote(events.name), 'K')}"

    def _ranked(self, events: str) -> str:
        """The events, with what orders a sequence of text that holds numbers or times."""
        if self.sequence and self._types[self.sequence].family == "VARCHAR":
            return f"(SELECT *, {magnitude(quote(self.sequence), quote_all(self.keys))} AS __CF_RANK FROM {events})"
        return events

    @property
    def _sequence_order(self) -> list[str]:
        """What orders ranked events by their sequence."""
        if not self.sequence:
            return []
        name = quote(self.sequence)
        return ["__CF_RANK", name] if self._types[self.sequence].family == "VARCHAR" else [name]

    @property
    def _order(self) -> str:
        ordered = [AT, *self._sequence_order] if self.dated else [*self._sequence_order, AT]
        return ", ".join(f"{name} NULLS FIRST" for name in (*ordered, COMMIT))

    def _placed(self, events: str) -> str:
        """The events that no later one has corrected, each with the time from which it holds."""
        keys = quote_all(self.keys)
        # Where time is arrival time, a late event must not start after the events that follow it.
        following = f"PARTITION BY {keys} ORDER BY {self._order} ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING"
        start = AT if self.dated else f"MIN({AT}) OVER ({following})"
        place = ", ".join([keys, "__CF_FROM", *map(quote, self._sequences)])
        return f"""
  SELECT * FROM (SELECT *, {start} AS __CF_FROM FROM {self._ranked(events)})
  QUALIFY ROW_NUMBER() OVER (PARTITION BY {place} ORDER BY {COMMIT} DESC) = 1"""

    def plan(
        self, incoming: str, prior: str | None, known: Collection[str], commit: int, *, keep_late: bool
    ) -> Relation:
        """Every event that is new or is or becomes a version, with its window, of the keys for which there is news.

        `prior` gives the earlier events, and is None while there is no target. They have the columns in `known`.
        """
        keys, names = quote_all(self.keys), quote_all(self._types)
        event = f"{names}, {AT}, {DELETE}"
        by_key = f"OVER (PARTITION BY {keys} ORDER BY {self._order})"
        by_edge = f"OVER (PARTITION BY {keys}, __CF_OPENS OR __CF_CLOSES ORDER BY {self._order})"
        differences = ", ".join(
            f"IFF({value} IS DISTINCT FROM LEAD({value}) {by_edge}, {literal(name)}, NULL)"
            for name, type_ in self._types.items()
            if name not in self.keys and (value := comparable(quote(name), type_))
        )
        tracked = [(quote(name), self._types[name]) for name in self.tracked] or [("''", TEXT)]
        earlier = (
            self.of_keys(f"({prior})", INCOMING) if prior else f"SELECT *, 0 AS {COMMIT} FROM {INCOMING} WHERE FALSE"
        )
        sql = f"""WITH
CF_INCOMING AS ({self._news(incoming, prior, known) if prior else incoming}),
CF_PRIOR AS (SELECT {event}, {COMMIT} FROM ({earlier})),
CF_FRESH AS ({self._fresh(known)}),
CF_EVENTS AS (
  SELECT {event}, {COMMIT}, FALSE AS __CF_NEW, FALSE AS __CF_LATE FROM CF_PRIOR
  UNION ALL SELECT {event}, {commit}, TRUE, __CF_LATE FROM CF_FRESH{"" if keep_late else " WHERE NOT __CF_LATE"}),
CF_PLACED AS (SELECT *, {row_hash(tracked)} AS __CF_HASH FROM ({self._placed("CF_EVENTS")})),
CF_MATCHED AS ({self._matched(prior is not None)}),
CF_COMPARED AS (
  SELECT *, NOT COALESCE(LAG({DELETE}) {by_key}, TRUE) AS __CF_WAS_OPEN,
    __CF_HASH <> LAG(__CF_HASH) {by_key} AS __CF_DIFFERS,
    __CF_NEW OR LAG(__CF_NEW) {by_key} OR MAX(IFF(__CF_HELD, 1, 0)) OVER (PARTITION BY {keys}) = 0 AS __CF_TOUCHED
  FROM CF_MATCHED),
CF_EDGES AS (
  SELECT *, {DELETE} AND __CF_WAS_OPEN AS __CF_CLOSES,
    NOT {DELETE} AND (NOT __CF_WAS_OPEN OR IFF(__CF_TOUCHED, __CF_DIFFERS, __CF_HELD)) AS __CF_OPENS
  FROM CF_COMPARED QUALIFY COUNT_IF(__CF_TOUCHED) OVER (PARTITION BY {keys}) > 0)
SELECT {event}, {", ".join(_FLAGS)}, __CF_HASH, __CF_FROM, LEAD(__CF_FROM) {by_edge} AS __CF_TO,
  CASE LEAD({DELETE}) {by_edge} WHEN TRUE THEN 'DELETE'
    WHEN FALSE THEN ARRAY_TO_STRING(ARRAY_CONSTRUCT_COMPACT({differences}), ',') END AS __CF_CHANGED
FROM CF_EDGES"""
        time = self.controls["VALID_FROM"].type
        types = {column.name: column.type for column in self.event_columns[:-1]} | dict.fromkeys(_FLAGS, BOOLEAN)
        return Relation(sql, types | {"__CF_HASH": TEXT, "__CF_FROM": time, "__CF_TO": time, "__CF_CHANGED": TEXT})

    def _exact(self, row: str, name: str) -> str:
        value, type_ = f"{row}.{quote(name)}", self._types[name]
        return value if type_.family in _EXACT else distinct_text(value, type_)

    def _without(self, events: str, others: str, names: Iterable[str], *conditions: str) -> str:
        """The events (I) for which none of the others (K) has the same key, time and values in the named columns."""
        values = (f"EQUAL_NULL({self._exact('K', name)}, {self._exact('I', name)})" for name in names)
        same = same_keys([*self.keys, DELETE, *([AT] if self.dated else [])], "K", "I")
        return (
            f"SELECT I.* FROM ({events}) AS I\n"
            f"  LEFT JOIN ({others}) AS K ON {all_of(same, *values, *conditions)} WHERE K.{DELETE} IS NULL"
        )

    def _identifying(self, known: Collection[str]) -> list[str]:
        return [name for name in (*self.tracked, *self._sequences) if name in known]

    def _news(self, incoming: str, prior: str, known: Collection[str]) -> str:
        """Most rows of a source that is read whole repeat what is known. One join drops them, before any window."""
        if self.dated or self.sequence:
            return incoming if self.mirror else self._without(incoming, prior, self._identifying(known))
        current = (
            f"SELECT {self._values(known)}, {self._control('VALID_FROM')} AS {AT}, FALSE AS {DELETE} "
            f"FROM {self.target} WHERE {self._control('VALID_TO')} IS NULL"
        )
        return self._without(incoming, current, self.tracked, f"K.{AT} < I.{AT}")

    def _fresh(self, known: Collection[str]) -> str:
        """The incoming events that are not on record, each with whether it is late."""
        if not (self.dated or self.sequence):
            return "SELECT *, FALSE AS __CF_LATE FROM CF_INCOMING"
        position = quote(self.sequence) if self.sequence else AT
        names, keys = self._identifying(known), quote_all(self.keys)
        events, prior, unknown = f"SELECT * FROM {self._retimed()}", f"SELECT *, FALSE AS {GONE} FROM CF_PRIOR", ""
        own = same_keys([GONE], "K", "I")
        if self.mirror:
            # These can be looked up only now that they have their times. What the source says is gone is always news.
            events = self._without(events, prior, names, own)
        for commit in sorted({self.added[name] for name in names if name in self.added}):
            older = [name for name in names if self.added.get(name, 0) < commit]
            events = self._without(events, f"{prior} WHERE {COMMIT} < {commit}", older, own)
        if self.replayed:
            place = [AT, *self._sequences] if self.dated else self._sequences
            same = all_of(same_keys(self.keys, "N", "I"), *(f"EQUAL_NULL(N.{quote(n)}, I.{quote(n)})" for n in place))
            unknown = f"\n  WHERE NOT EXISTS (SELECT 1 FROM CF_PRIOR AS N WHERE {same} AND N.{COMMIT} > I.{READ})"
        type_ = self._types[self.sequence] if self.sequence else self.controls["VALID_FROM"].type
        not_after = compare(f"I.{position}", "<=", "L.__CF_LAST", type_)
        newest_first = ", ".join(f"{name} DESC NULLS LAST" for name in self._sequence_order or [AT])
        return f"""
  SELECT I.*, NOT I.{GONE} AND COALESCE({not_after}, L.__CF_LAST IS NOT NULL) AS __CF_LATE
  FROM ({events}) AS I
  LEFT JOIN (SELECT {keys}, {position} AS __CF_LAST FROM {self._ranked("CF_PRIOR")}
    QUALIFY ROW_NUMBER() OVER (PARTITION BY {keys} ORDER BY {newest_first}) = 1) AS L
    ON {same_keys(self.keys, "I", "L")}{unknown}"""

    def _retimed(self) -> str:
        """A key that a stream closed at a run's time comes back, and changes, after that, whatever date its row has."""
        if not self.mirror:
            return "CF_INCOMING"
        (effective, now), keys = self.mirror, quote_all(self.keys)
        if not effective:
            return self._returning()
        own_time = f"CAST({quote(effective)} AS {self.controls['VALID_FROM'].type})"
        newest = f"MAX(I.{AT}) OVER (PARTITION BY {', '.join(f'I.{quote(key)}' for key in self.keys)})"
        return f"""(
    SELECT {quote_all(self._types)}, IFF(__CF_BACK, {now}, {AT}) AS {AT}, {DELETE}, {GONE} OR __CF_BACK AS {GONE}
    FROM (SELECT I.*, COALESCE(I.{AT} <= C.__CF_CLOSED, FALSE) AND I.{AT} = {newest} AS __CF_BACK
      FROM CF_INCOMING AS I LEFT JOIN (
        SELECT {keys}, MAX({AT}) AS __CF_CLOSED FROM CF_PRIOR WHERE {AT} <> {own_time} GROUP BY {keys}) AS C
      ON {same_keys(self.keys, "I", "C")}))"""

    def _returning(self) -> str:
        """Without dates, a key comes back with the sequence at which it was closed, or with a higher one."""
        assert self.sequence
        keys, sequence = quote_all(self.keys), quote(self.sequence)
        newest_first = ", ".join(f"{name} DESC NULLS LAST" for name in (*self._sequence_order, AT))
        back = compare(f"I.{sequence}", ">=", f"C.{sequence}", self._types[self.sequence])
        return f"""(
    SELECT {quote_all(self._types, "I.")}, I.{AT}, I.{DELETE}, I.{GONE} OR COALESCE({back}, FALSE) AS {GONE}
    FROM CF_INCOMING AS I LEFT JOIN (
      SELECT {keys}, {sequence} FROM {self._ranked("CF_PRIOR")}
      QUALIFY ROW_NUMBER() OVER (PARTITION BY {keys} ORDER BY {newest_first}) = 1 AND {DELETE}) AS C
    ON {same_keys(self.keys, "I", "C")})"""

    def _same_version(self, table: str, event: str) -> str:
        sequence = (
            f"EQUAL_NULL({table}.{quote(self.sequence)}, {event}.{quote(self.sequence)})" if self.sequence else TRUE
        )
        return all_of(
            same_keys(self.keys, table, event), f"{table}.{self._control('VALID_FROM')} = {event}.__CF_FROM", sequence
        )

    def _matched(self, exists: bool) -> str:
        """Whether the target holds each event as a version. It stays one unless a new event comes right before it."""
        if not exists:
            return "SELECT *, FALSE AS __CF_HELD, FALSE AS __CF_WAS_CURRENT FROM CF_PLACED"
        version = quote_all([*self.keys, self.controls["VALID_FROM"].name, *self._sequences])
        return f"""
  SELECT E.*, V.__CF_CURRENT IS NOT NULL AS __CF_HELD, COALESCE(V.__CF_CURRENT, FALSE) AS __CF_WAS_CURRENT
  FROM CF_PLACED AS E LEFT JOIN (
    SELECT {version}, COUNT({self._control("VALID_TO")}) < COUNT(*) AS __CF_CURRENT
    FROM ({self.of_keys(self.target, INCOMING)}) GROUP BY {version}) AS V ON {self._same_version("V", "E")}"""

    def summary(self, plan: Table) -> dict[str, str]:
        """Queries for what the plan will do."""
        counts = {
            "late": "__CF_NEW AND __CF_LATE",
            "new events": "__CF_NEW",
            "changes": "__CF_NEW AND (__CF_OPENS OR __CF_CLOSES)",
            "expired": "__CF_WAS_CURRENT AND __CF_OPENS AND __CF_TO IS NOT NULL",
            "planned": "TRUE",
        }
        return {name: Total(f"COUNT_IF({condition})", plan) for name, condition in counts.items()}

    def opened(self, plan: Table) -> str:
        """The versions that the plan's new events open."""
        return f"SELECT {quote_all(self._types)} FROM {plan} WHERE __CF_NEW AND __CF_OPENS"

    def adopt(self, events: Table, adopted: str) -> str:
        return f"INSERT INTO {events} ({quote_all(column.name for column in self.event_columns)})\n{adopted}"

    def new_events(self, plan: Table, commit: int) -> str:
        return f"(SELECT *, {commit} AS {COMMIT} FROM {plan} WHERE __CF_NEW)"

    def mark_current(self) -> str:
        """Fill IS_CURRENT in rows that were written without it."""
        current, end = self._control("IS_CURRENT"), self._control("VALID_TO")
        return f"UPDATE {self.target} SET {current} = ({end} IS NULL) WHERE {current} IS NULL"

    def _control_values(self, **by_role: str) -> dict[str, str]:
        return {self._control(role): sql for role, sql in by_role.items() if role in self.controls}

    def merge(self, plan: Table) -> str:
        window = self._control_values(
            VALID_TO="S.__CF_TO", IS_CURRENT="(S.__CF_TO IS NULL)", CHANGED_COLUMNS="S.__CF_CHANGED"
        )
        content = {quote(name): f"S.{quote(name)}" for name in self._types if name not in self.keys}
        content |= self._control_values(ROW_HASH="S.__CF_HASH")
        whole = {quote(key): f"S.{quote(key)}" for key in self.keys} | content | window
        place = [(f"S.{quote(name)}", self._types[name]) for name in (*self.keys, *self._sequences)]
        # 32 characters, which is all that the column holds where dbt made it.
        version_id = f"LEFT({row_hash([*place, ('S.__CF_FROM', self.controls['VALID_FROM'].type)])}, 32)"
        whole |= self._control_values(VALID_FROM="S.__CF_FROM", UPDATED_AT="S.__CF_FROM", VERSION_ID=version_id)
        moved = " OR ".join(f"T.{name} IS DISTINCT FROM {value}" for name, value in window.items())

        def assign(values: Mapping[str, str]) -> str:
            return ", ".join(f"{name} = {value}" for name, value in values.items())

        return (
            f"MERGE INTO {self.target} AS T USING (SELECT * FROM {plan} WHERE __CF_OPENS OR __CF_HELD) AS S "
            f"ON {self._same_version('T', 'S')}\n"
            "WHEN MATCHED AND NOT S.__CF_OPENS THEN DELETE\n"
            f"WHEN MATCHED AND S.__CF_NEW THEN UPDATE SET {assign(content | window)}\n"
            f"WHEN MATCHED AND ({moved}) THEN UPDATE SET {assign(window)}\n"
            f"WHEN NOT MATCHED THEN INSERT ({', '.join(whole)}) VALUES ({', '.join(whole.values())})"
        )
