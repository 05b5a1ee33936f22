import json
from datetime import timedelta

import pytest

from airflow_provider_contractforge_snowflake import (
    reconcile_snowflake_access_history_lineage,
    reconcile_snowflake_cost_evidence,
)


class Usage:
    """An account with the table SRC, and short ways to reconcile and to read what that left."""

    def __init__(self, sf):
        self.sf = sf
        self.views = sf.server.account_usage

    def wait(self, **duration):
        self.sf.server.advance_clock(timedelta(**duration))

    def cost(self, run_id=None, **arguments):
        return reconcile_snowflake_cost_evidence(**{"session": self.sf.connection, "run_id": run_id, **arguments})

    def lineage(self, run_id=None, **arguments):
        return reconcile_snowflake_access_history_lineage(session=self.sf.connection, run_id=run_id, **arguments)

    def signals(self, run_id="r"):
        rows = [
            row[1:] for row in self.sf.evidence("cost", "run_id", "signal_name", "signal_value") if row[0] == run_id
        ]
        assert len(rows) == len(dict(rows)), "a signal is stored twice"
        return dict(rows)

    def events(self):
        rows = self.sf.evidence("lineage", "event_type", "run_id", "event_json")
        return [json.loads(event) for kind, _, event in rows if kind == "NATIVE_ACCESS_HISTORY"]

    def tagged(self, run_id="r"):
        """The statements that the server got under a run id, its windows' included."""
        sent = [one for one in self.sf.server.statements if one.query_tag and not one.describe_only]
        return [one for one in sent if json.loads(one.query_tag).get("run_id", "").split(":")[0] == run_id]

    def credits_of(self, statements):
        rows = self.sf.sql(
            "SELECT QUERY_ID, CREDITS_ATTRIBUTED_COMPUTE FROM SNOWFLAKE.ACCOUNT_USAGE.QUERY_ATTRIBUTION_HISTORY"
        )
        return sum(dict(rows).get(one.query_id, 0) for one in statements)


@pytest.fixture
def usage(sf):
    sf.sql(
        "CREATE TABLE SRC (ID INT, V VARCHAR, TS TIMESTAMP_NTZ)",
        "INSERT INTO SRC VALUES (1, 'a', '2026-01-01 00:00:00'), (2, NULL, '2026-01-02 00:00:00')",
    )
    return Usage(sf)
