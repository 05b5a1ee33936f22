"""The report's statements. Each aggregates in the warehouse and returns a bounded number of rows."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from ..evidence import EvidenceStore
from ..sql.quoting import literal

LIMITS = {"tables": 200, "rules": 200, "reasons": 12, "changes": 100, "costs": 200, "edges": 120, "failures": 20}
TREND_LENGTH = 30
_TEXT_LENGTH = 400
# Counted before LIMIT, so the page can say how much it leaves out.
_TOTAL = "COUNT(*) OVER () AS TOTAL"
_COUNTS = (
    "COUNT(*) AS RUNS, "
    """COALESCE(COUNT_IF("status" = 'SUCCESS'), 0) AS SUCCEEDED, """
    """COALESCE(COUNT_IF("status" = 'FAILED'), 0) AS FAILED, """
    + ", ".join(
        f"""COALESCE(SUM(IFF("status" = 'SUCCESS', "rows_{what}", 0)), 0) AS ROWS_{what.upper()}"""
        for what in ("read", "written", "quarantined")
    )
)


def _short(column: str) -> str:
    return f'LEFT("{column}", {_TEXT_LENGTH})'


def _signal(*names: str) -> str:
    """A sum that is NULL, not 0, while the signal has not arrived."""
    return f'SUM(IFF("signal_name" IN ({", ".join(map(literal, names))}), "signal_value", NULL))'


@dataclass(frozen=True)
class Queries:
    """The statements about the runs that started at `since`, in UTC, or later."""

    store: EvidenceStore
    since: datetime

    @property
    def _runs(self) -> str:
        return f'{self.store.table("runs")} WHERE "run_ts_utc" >= {literal(self.since)}'

    def _of_runs(self, kind: str) -> str:
        return f'(SELECT * FROM {self.store.table(kind)} WHERE "run_id" IN (SELECT "run_id" FROM {self._runs}))'

    def totals(self) -> str:
        credits = _signal("attributed_compute_credits", "query_acceleration_credits")
        return (
            f'SELECT * FROM (SELECT {_COUNTS}, MIN("run_ts_utc") AS FIRST_RUN, MAX("run_ts_utc") AS LAST_RUN, '
            f'MAX("ctrl_schema_version") AS FORMAT_VERSION FROM {self._runs}) AS R '
            f"CROSS JOIN (SELECT {credits} AS CREDITS FROM {self._of_runs('cost')}) AS C"
        )

    def timeline(self, grain: str) -> str:
        bucket = f'DATE_TRUNC({literal(grain)}, "run_ts_utc")'
        return f"SELECT {bucket} AS BUCKET, {_COUNTS} FROM {self._runs} GROUP BY 1 ORDER BY 1"

    def tables(self) -> str:
        latest = ", ".join(f'MAX_BY("{name}", "run_ts_utc") AS {name.upper()}' for name in ("status", "layer", "mode"))
        return (
            f'SELECT *, {_TOTAL} FROM (SELECT "target_table" AS TARGET, {_COUNTS}, {latest}, '
            f'MAX("run_ts_utc") AS LAST_RUN, AVG("duration_seconds") AS SECONDS FROM {self._runs} GROUP BY 1) '
            f"ORDER BY IFF(STATUS = 'FAILED', 0, 1), ROWS_WRITTEN DESC, TARGET LIMIT {LIMITS['tables']}"
        )

    def rules(self) -> str:
        """A row for each of the latest checks of each rule; the rules that fail most often come first."""
        rule = 'PARTITION BY Q."target_table", Q."rule_name"'
        # The tries of one run share its id.
        sizes = f'SELECT "run_id", "target_table", MAX("rows_read") AS BATCH FROM {self._runs} GROUP BY 1, 2'
        checks = (
            'SELECT Q."target_table" AS TARGET, Q."rule_name" AS RULE_NAME, Q."severity" AS SEVERITY, '
            'Q."status" AS STATUS, Q."failed_count" AS FAILED_COUNT, Q."checked_at_utc" AS CHECKED_AT, '
            """IFF(GET(TRY_PARSE_JSON(Q."details_json"), 'row_level')::BOOLEAN, R.BATCH, NULL) AS BATCH, """
            f"COUNT(*) OVER ({rule}) AS CHECKS, "
            f"""SUM(IFF(Q."status" = 'PASSED', 0, 1)) OVER ({rule}) AS FAILURES, """
            f'ROW_NUMBER() OVER ({rule} ORDER BY Q."checked_at_utc" DESC) AS AGE '
            f"FROM {self.store.table('quality')} AS Q JOIN ({sizes}) AS R "
            'ON R."run_id" = Q."run_id" AND R."target_table" = Q."target_table"'
        )
        return (
            "SELECT * FROM (SELECT *, DENSE_RANK() OVER (ORDER BY FAILURES DESC, TARGET, RULE_NAME) AS PLACE, "
            f"SUM(IFF(AGE = 1, 1, 0)) OVER () AS TOTAL FROM ({checks}) WHERE AGE <= {TREND_LENGTH}) "
            f"WHERE PLACE <= {LIMITS['rules']} ORDER BY PLACE, AGE DESC"
        )

    def reasons(self) -> str:
        """A row that broke several rules counts once, under all their names."""
        return (
            f'SELECT *, {_TOTAL} FROM (SELECT "target_table" AS TARGET, '
            f'LEFT(COALESCE("reason", "rule_name"), {_TEXT_LENGTH}) AS REASON, COUNT(*) AS QUARANTINED '
            f"FROM {self._of_runs('quarantine')} GROUP BY 1, 2) "
            f"ORDER BY QUARANTINED DESC, TARGET, REASON LIMIT {LIMITS['reasons']}"
        )

    def changes(self) -> str:
        return (
            'SELECT "change_ts_utc" AS CHANGED_AT, "target_table" AS TARGET, "change_type" AS CHANGE_TYPE, '
            f'"column_name" AS COLUMN_NAME, {_short("source_type")} AS SOURCE_TYPE, '
            f'{_short("target_type")} AS TARGET_TYPE, "applied" AS APPLIED, {_TOTAL} '
            f"FROM {self._of_runs('schema_changes')} ORDER BY 1 DESC, 2, 4 LIMIT {LIMITS['changes']}"
        )

    def costs(self) -> str:
        compute = "attributed_compute_credits"
        return (
            f'SELECT *, {_TOTAL} FROM (SELECT "target_table" AS TARGET, COUNT(DISTINCT "run_id") AS RECONCILED, '
            f"""COUNT(DISTINCT IFF("signal_name" = '{compute}', "run_id", NULL)) AS ATTRIBUTED, """
            f"{_signal(compute, 'query_acceleration_credits')} AS CREDITS, "
            f"{_signal('cloud_services_credits')} AS CLOUD_CREDITS, {_signal('bytes_scanned')} AS BYTES_SCANNED, "
            f"{_signal('execution_time_ms')} / 1000 AS SECONDS FROM {self._of_runs('cost')} GROUP BY 1) "
            f"ORDER BY CREDITS DESC NULLS LAST, SECONDS DESC NULLS LAST, TARGET LIMIT {LIMITS['costs']}"
        )

    def edges(self) -> str:
        """Who fed whom. A replay reads the quarantine, which is no source."""
        loads = (
            f"""SELECT "target_table", GET(TRY_PARSE_JSON("event_json"), 'inputs') AS INPUTS """
            f"""FROM {self._of_runs("lineage")} WHERE "event_type" = 'COMPLETE'"""
        )
        name = "GET(F.VALUE, 'name')::VARCHAR"
        return (
            f'SELECT *, {_TOTAL} FROM (SELECT LEFT({name}, 2 * {_TEXT_LENGTH}) AS SOURCE, L."target_table" AS TARGET, '
            f"COUNT(*) AS LOADS FROM ({loads}) AS L, LATERAL FLATTEN(INPUT => L.INPUTS) AS F "
            f"WHERE {name} <> {literal(self.store.table('quarantine').dotted)} GROUP BY 1, 2) "
            f"ORDER BY LOADS DESC, TARGET, SOURCE LIMIT {LIMITS['edges']}"
        )

    def failures(self) -> str:
        return (
            f'SELECT "run_ts_utc" AS STARTED_AT, "target_table" AS TARGET, {_short("run_id")} AS RUN_ID, '
            f"""{_short("error_message")} AS MESSAGE, {_TOTAL} FROM {self._runs} AND "status" = 'FAILED' """
            f"ORDER BY 1 DESC LIMIT {LIMITS['failures']}"
        )
