import json

import pytest

from airflow_provider_contractforge_snowflake import plan_snowflake_contract
from airflow_provider_contractforge_snowflake.errors import GovernanceError, PlanError, TransientError
from tests.governance.declaring import (
    GRANTS,
    codes,
    ddl,
    exists,
    grants,
    mask,
    policies,
    reviewed,
    row_filter,
)
from tests.helpers import contract

FULL = {"grants": GRANTS, **mask(), **row_filter()}
REVOKING = {"access": {"grants": GRANTS, "revoke_unmanaged": True}, "extensions": reviewed("REVOKE_UNMANAGED")}


def position(sent, text):
    return next(index for index, sql in enumerate(sent) if text in sql)


def test_policies_come_before_rows_and_grants_after(gov, acting):
    with gov.watching() as sent:
        gov.run(contract(access=FULL))
    order = ["ADD ROW ACCESS POLICY", "SET MASKING POLICY", "BEGIN", "GRANT SELECT"]
    assert sorted(order, key=lambda text: position(sent, text)) == order
    assert acting("ANALYST").rows(columns="ID, EMAIL") == [(1, "***")]
    by_id = {statement.query_id: statement.sql for statement in gov.server.statements}
    recorded = gov.evidence("access", "action", "status", "applied_sql", "payload_json")
    assert [row[:2] for row in recorded] == [
        ("apply_masking_policy", "APPLIED"),
        ("apply_row_access_policy", "APPLIED"),
        ("grant", "APPLIED"),
    ]
    assert all(by_id[json.loads(payload)["query_id"]] == sql for *_, sql, payload in recorded)


def test_a_new_column_is_masked_before_it_is_filled(gov, acting):
    gov.run(contract(mode="overwrite", access={"grants": GRANTS}))
    gov.sql("ALTER TABLE SRC ADD COLUMN PHONE VARCHAR", "UPDATE SRC SET PHONE = '555'")
    analyst, seen = acting("ANALYST"), set()
    gov.server.after(
        lambda statement: statement.sql.startswith(("ALTER", "COMMIT")),
        lambda _: seen.update(analyst.rows(columns="PHONE")),
        times=None,
    )
    gov.run(contract(mode="overwrite", access={"grants": GRANTS, "on_drift": "fail", **mask(column="phone")}))
    assert seen == {(None,), ("***",)}


def test_an_overwrite_keeps_grants_and_policies(gov):
    gov.run(contract(mode="overwrite", access=FULL))
    gov.run(contract(mode="overwrite"))
    assert (grants(gov), policies(gov)) == ([("SELECT", "ANALYST")], [("EU_READERS", None), ("STARS", "EMAIL")])


def test_changing_a_policy_never_bares_the_table(gov, acting):
    gov.run(contract(access=FULL))
    analyst, seen = acting("ANALYST"), set()
    gov.server.after("^ALTER", lambda _: seen.update(analyst.rows(columns="ID, EMAIL")), times=None)
    gov.run(contract(access={**mask("blind"), **row_filter("eu_only")}))
    assert seen == {(1, "***"), (1, "###")}
    assert policies(gov) == [("BLIND", "EMAIL"), ("EU_ONLY", None)]


@pytest.mark.parametrize(("using", "shown"), [(["region"], True), (["email", "region"], True), (["region"], False)])
def test_a_conditional_mask(gov, acting, using, shown):
    def hide_arguments(record):
        record.sql = record.sql.replace("REF_ARG_COLUMN_NAMES", "NULL")

    if not shown:
        gov.server.before("REF_ARG_COLUMN_NAMES", hide_arguments, times=None)
    gov.sql("CREATE MASKING POLICY BY_REGION AS (V VARCHAR, R VARCHAR) RETURNS VARCHAR -> IFF(R = 'US', V, '-')")
    declared = contract(mode="overwrite", access={"grants": GRANTS, **mask("by_region", using_columns=using)})
    gov.run(declared)
    with gov.watching() as sent:
        gov.run(declared)
    assert ddl(sent) == []
    assert acting("ANALYST").rows(columns="EMAIL") == [("-",), ("bob@example.com",)]
    gov.sql("ALTER TABLE SRC ADD HOME VARCHAR DEFAULT 'US'")
    gov.run(contract(mode="overwrite", access={"grants": GRANTS, **mask("by_region", using_columns=["home"])}))
    assert ("-",) not in acting("ANALYST").rows(columns="EMAIL")


def test_an_account_with_more_policies_and_roles_than_show_lists(gov, acting):
    gov.server.fail("^SHOW (MASKING POLICIES IN|ROLES$)", errno=90153, times=None)
    gov.run(contract(access={"grants": GRANTS, **mask()}))
    assert acting("ANALYST").rows(columns="EMAIL") == [("***",), ("***",)]


@pytest.mark.parametrize(
    ("access", "cause"),
    [
        (mask("absent"), "LAB.S.ABSENT does not exist"),
        (row_filter("absent"), "LAB.S.ABSENT does not exist"),
        (mask(column="id"), r"takes \(VARCHAR\) and would be given \(ID NUMBER\)"),
        (mask(column="typo"), "no column typo"),
    ],
)
def test_a_policy_that_cannot_be_attached_stops_the_run(gov, access, cause):
    for mode in ("apply", "validate_only"):
        with pytest.raises(GovernanceError, match=cause):
            gov.run(contract(access={"mode": mode, "grants": GRANTS, **access}))
    assert not exists(gov)
    assert ("FAILED",) in gov.evidence("access", "status")


def test_no_rows_and_no_grant_follow_a_rejected_policy(gov):
    gov.server.fail("SET MASKING POLICY", errno=3001, message="Insufficient privileges")
    with pytest.raises(GovernanceError, match="Insufficient privileges"):
        gov.run(contract(access=FULL))
    assert (gov.rows(), grants(gov)) == ([], [])
    gov.run(contract(access={**FULL, "on_drift": "fail"}))
    assert (len(gov.rows()), grants(gov)) == (2, [("SELECT", "ANALYST")])


def test_a_concurrent_run_may_attach_the_policy_first(gov, acting):
    other = acting("ACCOUNTADMIN")
    gov.server.before(
        "ADD ROW ACCESS", lambda _: other.sql("ALTER TABLE T ADD ROW ACCESS POLICY EU_READERS ON (REGION)")
    )
    assert gov.run(contract(access=row_filter()))["metrics"]["access"]["unchanged"] == 1


def test_validate_only_checks_and_sends_no_ddl(gov):
    gov.run(contract())
    with gov.watching() as sent:
        gov.run(contract(access={"mode": "validate_only", **FULL}))
    assert (ddl(sent), grants(gov), policies(gov)) == ([], [], [])
    assert gov.evidence("access", "status", "mode") == [("VALIDATED", "validate_only")] * 3
    with pytest.raises(GovernanceError, match="role NOBODY does not exist"):
        gov.run(contract(access={"mode": "validate_only", "grants": [{"principal": "nobody", "privileges": "select"}]}))


def test_ignore_records_and_asks_nothing(gov):
    gov.run(contract(access={"mode": "ignore", "grants": GRANTS, **mask("absent")}))
    assert (grants(gov), gov.evidence("access", "status")) == ([], [("IGNORED",)] * 2)


@pytest.mark.parametrize("failure", [{"errno": 603}, {"errno": 3001}])
def test_a_retry_completes_the_grants_and_loads_nothing(gov, failure):
    declared = contract(access={**FULL, "on_drift": "fail"})
    gov.server.fail("^GRANT", **failure)
    with pytest.raises((TransientError, GovernanceError)):
        gov.run(declared, run_id="one")
    gov.sql("ALTER TABLE T MODIFY COLUMN EMAIL UNSET MASKING POLICY")
    with gov.watching() as sent:
        assert gov.run(declared, run_id="one")["status"] == "SUCCESS"
    assert [sql.split()[0] for sql in ddl(sent)] == ["ALTER", "GRANT"]
    assert (len(gov.rows()), grants(gov)) == (2, [("SELECT", "ANALYST")])
    assert gov.evidence("access", "action", "status").count(("apply_masking_policy", "APPLIED")) == 2


@pytest.mark.parametrize("on_drift", ["warn", "reconcile"])
def test_drift_is_mended(gov, on_drift):
    declared = contract(access={**FULL, "on_drift": on_drift})
    assert "ACCESS_DRIFTED" not in codes(gov.run(declared))
    gov.sql("REVOKE SELECT ON TABLE T FROM ROLE ANALYST", "ALTER TABLE T DROP ALL ROW ACCESS POLICIES")
    assert ("ACCESS_DRIFTED" in codes(gov.run(declared))) == (on_drift == "warn")
    assert (len(grants(gov)), len(policies(gov))) == (1, 2)


def test_drift_can_stop_the_run(gov):
    declared = contract(access={**FULL, "on_drift": "fail"})
    gov.run(declared)
    gov.sql("REVOKE SELECT ON TABLE T FROM ROLE ANALYST")
    with pytest.raises(GovernanceError, match=r'GRANT SELECT ON TABLE "LAB"."S"."T" TO ROLE "ANALYST";'):
        gov.run(declared)
    assert (len(gov.rows()), grants(gov)) == (2, [])


def test_all_privileges_are_granted_once_and_never_trimmed(gov):
    access = {
        "grants": [{"principal": "analyst", "privileges": ["select", "all_privileges"]}],
        "revoke_unmanaged": True,
    }
    gov.run(contract(**REVOKING | {"access": access}))
    with gov.watching() as sent:
        gov.run(contract(**REVOKING | {"access": access}))
    assert ddl(sent) == []
    assert ("TRUNCATE", "ANALYST") in grants(gov)


def test_revokes_are_planned_then_sent_only_once_reviewed(gov):
    gov.run(contract(access={"grants": GRANTS}))
    gov.sql(*(f"GRANT INSERT ON TABLE T TO ROLE {role}" for role in ("ANALYST", "AUDITOR", "ACCOUNTADMIN")))
    unreviewed = contract(access=REVOKING["access"])
    plan = plan_snowflake_contract(unreviewed, session=gov.connection)
    revokes = [f'REVOKE INSERT ON TABLE "LAB"."S"."T" FROM ROLE "{role}"' for role in ("ANALYST", "AUDITOR")]
    assert (plan.status, [change["sql"] for change in plan.changes]) == ("REVIEW_REQUIRED", revokes)
    with pytest.raises(PlanError, match="REVOKE_UNMANAGED"):
        gov.run(unreviewed)
    with gov.watching() as sent:
        gov.run(contract(**REVOKING))
    assert ddl(sent) == revokes
    assert grants(gov) == [("INSERT", "ACCOUNTADMIN"), ("SELECT", "ANALYST")]


def test_future_grants_on_a_new_table_are_revoked(gov):
    gov.sql("GRANT SELECT ON FUTURE TABLES IN SCHEMA LAB.S TO ROLE AUDITOR")
    gov.run(contract(**REVOKING))
    assert grants(gov) == [("SELECT", "ANALYST")]


def test_a_loader_that_owns_nothing_keeps_what_it_inherits(gov, acting):
    gov.run(contract())
    gov.sql(
        "CREATE ROLE LOADER",
        "CREATE ROLE WRITER",
        "GRANT ROLE WRITER TO ROLE LOADER",
        "GRANT MANAGE GRANTS ON ACCOUNT TO ROLE LOADER",
        "GRANT USAGE ON DATABASE CONTRACTFORGE TO ROLE LOADER",
        "GRANT USAGE ON SCHEMA CONTRACTFORGE.CF_EVIDENCE TO ROLE LOADER",
        "GRANT SELECT, INSERT, UPDATE ON ALL TABLES IN DATABASE CONTRACTFORGE TO ROLE LOADER",
        "GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA LAB.S TO ROLE WRITER",
        "GRANT SELECT ON TABLE T TO ROLE AUDITOR",
    )
    # Nor may it look up the mask that an administrator attached.
    gov.sql("ALTER TABLE T MODIFY COLUMN EMAIL SET MASKING POLICY STARS")
    acting("LOADER").run(contract(**REVOKING | {"access": REVOKING["access"] | mask()}))
    assert grants(gov) == [("INSERT", "WRITER"), ("SELECT", "ANALYST"), ("SELECT", "WRITER")]


def test_a_plan_shows_governance_beside_schema_and_changes_nothing(gov):
    gov.run(contract())
    gov.sql("ALTER TABLE SRC ADD COLUMN PHONE VARCHAR")
    declared = contract(
        annotations={"table": {"description": "People"}}, access={"grants": GRANTS, **mask(column="phone")}
    )
    with gov.watching() as sent:
        changes = plan_snowflake_contract(declared, session=gov.connection).changes
    assert [change["change_type"] for change in changes] == ["add_column", "description", "column_mask", "grant"]
    assert ddl(sent) == []
