"""A planted value of a protected column or row turns up nowhere but in the target."""

import io
import json
import logging
import traceback

import pytest

from airflow_provider_contractforge_snowflake import discard_snowflake_quarantine
from airflow_provider_contractforge_snowflake.errors import ContractForgeError, GovernanceError, PlanError, QualityError
from tests.governance.declaring import GRANTS, HISTORY, PII, UPSERT, codes, ddl, mask, policies, reviewed, row_filter
from tests.helpers import EVIDENCE, contract

SECRET = "planted-7f3a"
# What the contract declares, and what was done to the target by hand.
PROTECTIONS = {
    "pii": ({"annotations": PII}, None),
    "mask": ({"access": mask()}, None),
    "row filter": ({"access": row_filter()}, None),
    "found mask": ({}, "ALTER TABLE T MODIFY COLUMN EMAIL SET MASKING POLICY STARS"),
    "mask through a tag": ({}, "ALTER TABLE T MODIFY COLUMN EMAIL SET TAG MASKED = 'email'"),
    "found row filter": ({}, "ALTER TABLE T ADD ROW ACCESS POLICY EU_READERS ON (REGION)"),
}
DOORS = {
    "quarantine": {"quality_rules": {"not_null": ["at"]}, "on_quality_fail": "quarantine"},
    "sample keys": {"mode": "upsert", "merge_keys": ["email"]},
    "aggregate": {"quality_rules": {"expressions": [{"name": "top", "expression": "MAX(email)"}]}},
    "data error": {"filter_expression": "TO_NUMBER(IFF(AT IS NULL, EMAIL, '1')) > 0"},
}


def evidence_tables(sf):
    return [f'{EVIDENCE}."{row[1]}"' for row in sf.sql(f"SHOW TABLES IN SCHEMA {EVIDENCE}")]


def everything_shown(sf, declared, caplog):
    """The run's result or error, our logs, the SQL sent and all the evidence, as one text."""
    caplog.set_level(logging.DEBUG, "airflow_provider_contractforge_snowflake")
    with sf.watching() as sent:
        try:
            outcome = json.dumps(sf.run(declared))
        except ContractForgeError as error:
            outcome = "".join(traceback.format_exception(error)) + json.dumps(error.result)
    query = " UNION ALL ".join(f"SELECT TO_JSON(OBJECT_CONSTRUCT(*)) FROM {table}" for table in evidence_tables(sf))
    return "\n".join([outcome, caplog.text, *sent, *(text for (text,) in sf.sql(query))])


def plant(sf):
    sf.sql(f"INSERT INTO SRC VALUES (3, '{SECRET}', 'US', NULL), (4, '{SECRET}', 'US', NULL)")


@pytest.mark.parametrize("door", DOORS)
def test_no_side_door(gov, caplog, door):
    plant(gov)
    for name, (fields, by_hand) in PROTECTIONS.items():
        gov.sql("CREATE OR REPLACE TABLE T LIKE SRC", *[by_hand] * bool(by_hand))
        assert SECRET not in everything_shown(gov, contract(**DOORS[door], **fields), caplog), name
    # The door is real: without protection the value does come out.
    gov.sql("DROP TABLE T")
    assert SECRET in everything_shown(gov, contract(**DOORS[door]), caplog)


@pytest.mark.parametrize("protection", ["found mask", "mask through a tag", "found row filter"])
def test_a_file_that_fails_before_the_target_is_inspected(gov, caplog, protection):
    gov.sql("CREATE STAGE FILES", "CREATE TABLE T LIKE SRC", PROTECTIONS[protection][1])
    content = io.BytesIO(f"id,email\n1,a\n{SECRET},b\n".encode())
    gov.connection.cursor().execute("PUT file://a.csv @FILES AUTO_COMPRESS = FALSE", file_stream=content)
    source = {"type": "staged_files", "path": "@FILES/a.csv", "format": "csv", "options": {"header": True}}
    shown = everything_shown(gov, contract(source=source), caplog)
    assert "line 3" in shown
    assert SECRET not in shown


def test_replay_says_which_rows_it_cannot_restore(gov):
    plant(gov)
    gov.run(contract(**DOORS["quarantine"], annotations=PII))
    payload = json.loads(gov.evidence("quarantine", "record_payload")[0][0])
    assert payload == {"ID": 3, "REGION": "US", "AT": None, "__redacted__": ["EMAIL"]}
    result = gov.run(contract(annotations=PII), replay_quarantine=True)
    assert "REPLAY_NOT_RESTORABLE" in codes(result)
    assert (result["metrics"]["source"]["quarantine_not_restorable"], len(gov.rows())) == (2, 2)


def test_a_protected_watermark_needs_review(gov):
    declared = contract(watermark_columns=["email"])
    with pytest.raises(PlanError, match="SENSITIVE_WATERMARK"):
        gov.run(declared | {"annotations": PII})
    gov.sql("CREATE TABLE T LIKE SRC", PROTECTIONS["found mask"][1])
    with pytest.raises(GovernanceError, match="SENSITIVE_WATERMARK"):
        gov.run(declared)
    assert gov.rows(f'{EVIDENCE}."cf_commits"') == []
    result = gov.run(declared | {"extensions": reviewed("SENSITIVE_WATERMARK")})
    assert "bob@" not in json.dumps(result) + str(gov.evidence("state", "watermark_value", "last_watermark_candidate"))


@pytest.fixture
def history(gov):
    """A historical contract, in an account whose readers get every new table of the evidence schema."""
    gov.sql(
        "CREATE DATABASE CONTRACTFORGE",
        f"CREATE SCHEMA {EVIDENCE}",
        "USE SCHEMA LAB.S",
        "GRANT USAGE ON DATABASE CONTRACTFORGE TO ROLE PUBLIC",
        f"GRANT USAGE ON SCHEMA {EVIDENCE} TO ROLE PUBLIC",
        *(f"GRANT SELECT ON FUTURE TABLES IN SCHEMA {EVIDENCE} TO ROLE {role}" for role in ("ANALYST", "AUDITOR")),
    )
    return contract(**HISTORY, extensions=reviewed("HISTORICAL_POLICIES_UNDECLARED"))


def events(sf):
    (table,) = [table for table in evidence_tables(sf) if "cf_events" in table]
    return table


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.empty_account
def test_the_event_table_shows_no_more_than_the_target(gov, acting, history, declared):
    gov.run(history | {"access": {"grants": GRANTS}})
    if declared:
        history["access"] = mask() | row_filter()
    else:
        gov.sql(PROTECTIONS["found mask"][1], PROTECTIONS["found row filter"][1])
    gov.run(history)
    assert acting("ANALYST").rows(events(gov), "ID, EMAIL") == [(1, "***")]
    with pytest.raises(Exception, match="not authorized"):
        acting("AUDITOR").rows(events(gov))
    gov.run(history)
    with gov.watching() as sent:
        gov.run(history)
    assert ddl(sent) == []
    assert not [sql for sql in sent if "cf_events" in sql and ("REFERENCES" in sql or sql.startswith(("SHOW", "DESC")))]


@pytest.mark.empty_account
def test_the_event_table_follows_when_a_policy_comes_off(gov, history):
    gov.run(history | {"access": mask() | row_filter()})
    assert len(policies(gov, events(gov))) == 2
    gov.sql("ALTER TABLE T DROP ALL ROW ACCESS POLICIES", "ALTER TABLE T MODIFY COLUMN EMAIL UNSET MASKING POLICY")
    gov.run(history)
    assert policies(gov, events(gov)) == []


def test_a_row_filter_that_came_off_no_longer_empties_quarantine(gov):
    gov.run(contract(**UPSERT, access=row_filter()))
    gov.sql("ALTER TABLE T DROP ALL ROW ACCESS POLICIES")
    plant(gov)
    gov.run(contract(**UPSERT, **DOORS["quarantine"]))
    assert SECRET in gov.evidence("quarantine", "record_payload")[0][0]


def payloads(sf):
    return [json.loads(text) for (text,) in sf.evidence("quarantine", "record_payload")]


@pytest.mark.parametrize("name", PROTECTIONS)
def test_protection_that_comes_after_a_row_was_quarantined(gov, caplog, name):
    fields, by_hand = PROTECTIONS[name]
    declared = contract(**DOORS["quarantine"], watermark_columns=["id"])
    plant(gov)
    gov.run(declared)
    if by_hand:
        gov.sql(by_hand)
    assert SECRET not in everything_shown(gov, declared | fields, caplog)
    expected = {"ID": 3, "REGION": "US", "AT": None, "__redacted__": ["EMAIL"]}
    assert ({"__redacted__": ["AT", "EMAIL", "ID", "REGION"]} if "filter" in name else expected) in payloads(gov)
    with gov.watching() as sent:
        gov.run(declared | fields)
    assert not [sql for sql in sent if "record_payload" in sql]


def test_a_floats_exact_digits_are_redacted_with_it(gov):
    gov.sql("CREATE OR REPLACE TABLE SRC AS SELECT 1 / 3::FLOAT AS EMAIL, 2 / 3::FLOAT AS F, NULL::DATE AS AT")
    gov.run(contract(**DOORS["quarantine"]))
    gov.sql("DELETE FROM SRC")
    assert "QUARANTINE_REDACTED" in codes(gov.run(contract(annotations=PII)))
    (payload,) = payloads(gov)
    assert (sorted(payload), list(payload["__exact__"])) == (["AT", "F", "__exact__", "__redacted__"], ["F"])


def test_a_tags_mask_is_remembered_and_costs_an_ordinary_load_nothing(gov, caplog):
    declared = contract(**DOORS["quarantine"])
    gov.run(declared)
    with gov.watching() as untagged:
        gov.run(declared)
    gov.sql(PROTECTIONS["mask through a tag"][1])
    gov.run(declared)
    with gov.watching() as tagged:
        gov.run(declared)
    assert len(tagged) == len(untagged)
    plant(gov)
    assert SECRET not in everything_shown(gov, contract(**DOORS["aggregate"]), caplog)


@pytest.mark.empty_account
def test_the_event_table_gets_a_mask_that_comes_with_a_tag(gov, acting, history):
    gov.run(history | {"access": {"grants": GRANTS}})
    gov.sql(PROTECTIONS["mask through a tag"][1])
    gov.run(history)
    assert acting("ANALYST").rows(events(gov), "ID, EMAIL") == [(1, "***"), (2, "***")]
    with gov.watching() as sent:
        gov.run(history)
    assert not [sql for sql in sent if "POLICY_REFERENCES" in sql]


@pytest.fixture
def streamed(gov):
    """A contract on a stream that has a good row and two bad ones."""
    gov.sql("CREATE STREAM CHANGES ON TABLE SRC", "INSERT INTO SRC VALUES (5, 'eve@example.com', 'EU', '2024-01-03')")
    plant(gov)
    return contract(source={"type": "stream", "table": "CHANGES"}, extensions=reviewed("STREAM_SOURCE"))


def test_a_streams_row_is_not_quarantined_without_its_values(gov, streamed):
    declared = streamed | DOORS["quarantine"] | {"access": mask()}
    with pytest.raises(QualityError, match="2 rows would be quarantined without their protected EMAIL"):
        gov.run(declared)
    gov.sql("UPDATE SRC SET AT = '2024-01-04' WHERE ID = 3")
    gov.run(declared | {"extensions": reviewed("STREAM_SOURCE", "REDACTED_STREAM_ROWS")})
    assert gov.rows(columns="ID, EMAIL") == [(3, SECRET), (5, "eve@example.com")]
    assert payloads(gov) == [{"ID": 4, "REGION": "US", "AT": None, "__redacted__": ["EMAIL"]}]


@pytest.mark.parametrize("replayed", [True, False])
def test_a_streams_quarantined_rows_are_settled_before_they_are_redacted(gov, streamed, replayed):
    gov.run(streamed | DOORS["quarantine"])
    gov.sql(PROTECTIONS["found mask"][1])
    with pytest.raises(GovernanceError, match="2 quarantined rows of a stream"):
        gov.run(streamed)
    if replayed:
        gov.run(streamed, replay_quarantine=True)
    else:
        discard_snowflake_quarantine(streamed, session=gov.connection)
    gov.run(streamed)
    assert gov.rows("T WHERE ID < 5", "ID, EMAIL") == ([(3, SECRET), (4, SECRET)] if replayed else [])
    assert SECRET not in str(payloads(gov))
