"""Generated contracts and batches, with a plain Python model of what the table must hold."""

from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from itertools import count

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from airflow_provider_contractforge_snowflake.errors import QualityError
from airflow_provider_contractforge_snowflake.sql.quoting import quote, quote_all

KEY, VERSION, CHECKED = "select", "Version", 'a "b".c'
TEXTS = st.sampled_from(["", " ", "a", "A", "a|b", "a,b", "\\", "'", '"', "é", "e\u0301", "😀", "\n", "NULL", "%s"])
ZONES = st.sampled_from([UTC, timezone(timedelta(hours=-8)), timezone(timedelta(hours=5, minutes=45))])
# Columns that come and go between batches.
DRIFTING = {
    "order": ("NUMBER(38,0)", st.sampled_from([0, -1, 10**38 - 1, -(10**38) + 1])),
    "Größe": ("NUMBER(20,10)", st.sampled_from([Decimal("0.0000000001"), Decimal("-9999999999.9999999999")])),
    "f": ("FLOAT", st.sampled_from([0.1, 1.7976931348623157e308, -2.2250738585072014e-308])),
    "when": ("TIMESTAMP_TZ", st.builds(datetime(2026, 11, 1, 1, 30, 0, 999999).replace, tzinfo=ZONES)),
}
TYPES = {KEY: "VARCHAR", VERSION: "INT", CHECKED: "VARCHAR"} | {name: type_ for name, (type_, _) in DRIFTING.items()}
NUMBERS = count()


@st.composite
def batches(draw):
    extra = draw(st.lists(st.sampled_from(list(DRIFTING)), unique=True, max_size=2))
    row = st.fixed_dictionaries(
        {KEY: st.sampled_from(["", "k", "K", "k|", None]), CHECKED: st.none() | TEXTS}
        | {name: st.none() | DRIFTING[name][1] for name in extra}
    )
    rows = draw(st.lists(row, max_size=5))
    versions = draw(st.lists(st.integers(1, 30), min_size=len(rows), max_size=len(rows), unique=True))
    names = draw(st.permutations([KEY, VERSION, CHECKED, *extra]))
    return names, [{**values, VERSION: version} for values, version in zip(rows, versions, strict=True)]


class Model:
    def __init__(self, mode, policy, deduplicates, watermarked):
        self.mode, self.policy, self.deduplicates = mode, policy, deduplicates
        self.watermarked = watermarked and mode in ("append", "upsert")
        self.keyed = mode not in ("append", "overwrite")
        self.table, self.mark, self.listed = [], 0, {0}

    def contract(self, table):
        declared = {"source": "SRC", "target": {"table": table}, "mode": self.mode, "on_quality_fail": self.policy}
        declared["quality_rules"] = {"not_null": [quote(CHECKED)]}
        if self.keyed:
            declared["merge_keys"] = ["SELECT"]
        if self.mode == "hash_diff_upsert":
            declared["hash_strategy"] = "all_columns_except"
        if self.mode.startswith("snapshot"):
            declared["source"] = {"type": "table", "table": "SRC", "read": {"source_complete": True}}
        if self.deduplicates:
            declared["transform"] = {"deduplicate": {"keys": KEY, "order_by": [{"column": "version"}]}}
        if self.watermarked:
            declared["watermark_columns"] = ["version"]
        return declared

    def load(self, batch):
        """The counts of rows read, deduplicated and quarantined, or None if the gate stops the run."""
        read = [row for row in batch if not self.watermarked or row[VERSION] > self.mark]
        newest = {row[KEY]: row for row in sorted(read, key=lambda row: row[VERSION])}
        judged = [row for row in read if not self.deduplicates or row[KEY] is None or row is newest[row[KEY]]]
        bad = [row for row in judged if row[CHECKED] is None or (self.keyed and row[KEY] is None)]
        good = [row for row in judged if self.policy != "quarantine" or row not in bad]
        keys, replaces = [row[KEY] for row in good], self.mode.startswith(("overwrite", "snapshot"))
        if (
            (bad and self.policy == "fail")
            or (self.keyed and (None in keys or len(set(keys)) < len(keys)))
            or (replaces and judged and not good)
            or (not read and (self.mode.startswith("snapshot") or (replaces and self.table)))
        ):
            return None
        self.write(good, {row[KEY] for row in read})
        self.mark = max([self.mark, *(row[VERSION] for row in good)])
        self.listed = {version for version in self.listed | {row[VERSION] for row in read} if version >= self.mark}
        return len(read), len(read) - len(judged), len(judged) - len(good)

    def write(self, rows, present):
        if not self.keyed:
            self.table = (self.table if self.mode == "append" else []) + rows
            return
        held, snapshot = {row[KEY]: row for row in self.table}, self.mode.startswith("snapshot")
        for row in rows:
            held.setdefault(row[KEY], {}).update(row, **{"IS_ACTIVE": True} if snapshot else {})
        for key in held.keys() - present if snapshot else ():
            held[key]["IS_ACTIVE"] = False
        self.table = list(held.values())


MODELS = st.builds(
    Model,
    st.sampled_from(["append", "overwrite", "upsert", "hash_diff_upsert", "snapshot_reconcile_soft_delete"]),
    st.sampled_from(["quarantine", "warn", "fail"]),
    st.booleans(),
    st.booleans(),
)


def comparable(rows):
    """Rows without their NULLs or the snapshot's bookkeeping, in a fixed order."""
    kept = [{k: v for k, v in row.items() if v is not None and k not in ("DELETED_AT", "ROW_HASH")} for row in rows]
    return sorted(kept, key=lambda row: str(sorted((k, v) for k, v in row.items() if k in (KEY, VERSION, CHECKED))))


@settings(derandomize=True, max_examples=70, deadline=None, suppress_health_check=list(HealthCheck))
@given(model=MODELS, sequence=st.lists(batches(), min_size=2, max_size=3))
def test_the_table_holds_what_the_model_says(sf, model, sequence):
    table, cursor = f"T{next(NUMBERS)}", sf.connection.cursor()
    for names, batch in sequence:
        # Ties with the stored watermark, or with a quarantined row beyond it, have tests of their own.
        batch = [row for row in batch if row[VERSION] not in model.listed]
        sf.sql(f"CREATE OR REPLACE TABLE SRC ({', '.join(f'{quote(name)} {TYPES[name]}' for name in names)})")
        insert = f"INSERT INTO SRC ({quote_all(names)}) VALUES ({', '.join(['%s'] * len(names))})"
        cursor.executemany(insert, [[row[name] for name in names] for row in batch])
        expected = model.load(batch)
        try:
            metrics = sf.run(model.contract(table))["metrics"]
        except QualityError:
            assert expected is None
        else:
            read, deduplicated, quarantined = (
                metrics[f"rows_{name}"] for name in ("read", "deduplicated", "quarantined")
            )
            assert (read, deduplicated, quarantined) == expected
            assert read == metrics["rows_written"] + metrics["rows_unchanged"] + quarantined + deduplicated
        held = []
        if sf.sql(f"SHOW TABLES LIKE '{table}'"):
            rows = cursor.execute(f"SELECT * FROM {table}").fetchall()
            held = [dict(zip([column.name for column in cursor.description], row, strict=True)) for row in rows]
        assert comparable(held) == comparable(model.table)
