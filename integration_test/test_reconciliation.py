"""A run id joins QUERY_HISTORY through QUERY_TAG.

On a real account this waits for the view, which takes up to 45 minutes.
"""

import time
from datetime import timedelta

from airflow_provider_contractforge_snowflake import reconcile_snowflake_cost_evidence
from tests.helpers import contract

PAUSE = timedelta(minutes=5)


def test_a_run_id_joins_query_history_through_the_query_tag(scratch):
    scratch.sql("CREATE TABLE SRC AS SELECT 1 AS ID")
    source, target = {"type": "table", "table": "SRC"}, {"catalog": scratch.database, "schema": "S", "table": "T"}
    result = scratch.run(contract(source=source, target=target, mode="upsert", merge_keys="id"))

    for _ in range(11):
        found = reconcile_snowflake_cost_evidence(
            session=scratch.connection, environment=scratch.environment, run_id=result["run_id"]
        )
        if found.status != "PENDING":
            break
        assert scratch.evidence("cost", "run_id") == []
        if scratch.server:
            scratch.server.advance_clock(PAUSE)
        else:
            time.sleep(PAUSE.total_seconds())
    assert found.status != "PENDING", found.warnings

    joined = scratch.sql(
        f'SELECT DISTINCT Q.QUERY_ID FROM {scratch.database}.CF_EVIDENCE."ctrl_ingestion_runs" AS R '
        'JOIN SNOWFLAKE.ACCOUNT_USAGE.QUERY_HISTORY AS Q ON TRY_PARSE_JSON(Q.QUERY_TAG):run_id::VARCHAR = R."run_id" '
        "WHERE Q.START_TIME > DATEADD(HOUR, -2, CURRENT_TIMESTAMP())"
    )
    recorded = result["metrics"]["query_ids"]
    assert set(recorded) < {query_id for (query_id,) in joined}
    assert len(recorded) < dict(scratch.evidence("cost", "signal_name", "signal_value"))["query_count"] <= len(joined)
