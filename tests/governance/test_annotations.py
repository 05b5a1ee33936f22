import pytest

from airflow_provider_contractforge_snowflake import plan_snowflake_contract
from airflow_provider_contractforge_snowflake.errors import GovernanceError
from tests.governance.declaring import (
    GRANTS,
    HASH_DIFF,
    codes,
    column_tags,
    ddl,
    exists,
    mask,
    reviewed,
    row_filter,
)
from tests.helpers import contract

AWKWARD = " it's \"quoted\", a back\\slash, {braces}, %s and $$\r\nnext line'; DROP TABLE SRC; --\n"


def comments(sf):
    return {row[0]: row[9] for row in sf.sql("DESC TABLE T") if row[9]}


def test_text_and_names_arrive_unchanged_and_are_not_sent_twice(gov):
    gov.sql('ALTER TABLE SRC ADD COLUMN "o\'dd ""one\\" INT', 'CREATE TAG "a.b\'c"', 'CREATE ROLE "r\'o""le"')
    odd = "o'dd \"one\\"
    block = {"description": AWKWARD, "tags": {'"a.b\'c"': AWKWARD}}
    declared = contract(
        annotations={"policy": "fail", "table": block, "columns": {odd: block}},
        access={"grants": [{"principal": "r'o\"le", "privileges": "select"}]},
    )
    gov.run(declared)
    assert comments(gov) == {odd: AWKWARD}
    assert column_tags(gov) == [(odd, "a.b'c", AWKWARD)]
    assert gov.sql("SELECT COMMENT FROM LAB.INFORMATION_SCHEMA.TABLES WHERE TABLE_NAME = 'T'") == [(AWKWARD,)]
    with gov.watching() as sent:
        result = gov.run(declared)
    assert ddl(sent) == []
    assert result["metrics"]["annotations"]["unchanged"] == 4


@pytest.mark.parametrize("width", [5, 500])
def test_cost_is_fixed_whatever_the_width(gov, width):
    names = [f"C{number}" for number in range(width)]
    query = "SELECT ID, EMAIL, REGION, " + ", ".join(f"'x' AS {name}" for name in names) + " FROM LAB.S.SRC"
    plain = contract(source={"type": "sql", "query": query}, mode="upsert", merge_keys=["id", "email"])
    governed = plain | {
        "annotations": {
            "table": {"description": "People", "tags": {"domain": "crm"}},
            "columns": {name: {"description": name, "tags": {"domain": name}} for name in names},
        },
        "access": {"grants": GRANTS, **mask(), **row_filter()},
        "operations": {"criticality": "high"},
    }
    gov.run(plain)
    gov.touch("LAB.S.SRC")
    with gov.watching() as ungoverned:
        gov.run(plain)
    with gov.watching() as first:
        gov.run(governed)
    with gov.watching() as steady:
        gov.run(governed)
    # Row filter, mask, table comment, table tag, column comments, grant; and column tags, 100 to a statement.
    assert len(ddl(first)) == 6 + -(-width // 100)
    assert len(comments(gov)) == len(column_tags(gov)) == width
    assert ddl(steady) == []
    assert len(ungoverned) <= 12
    assert len(steady) == len(ungoverned) + 2


def test_only_the_difference_is_sent_and_recorded(gov):
    columns = {"id": {"description": "Key"}, "email": {"description": "Address"}}
    gov.run(contract(annotations={"columns": columns}))
    gov.sql("COMMENT ON COLUMN T.EMAIL IS 'edited'")
    with gov.watching() as sent:
        result = gov.run(contract(annotations={"columns": columns}), run_id="second")
    assert ddl(sent) == ["""ALTER TABLE "LAB"."S"."T" ALTER COLUMN "EMAIL" COMMENT 'Address'"""]
    fields = ("run_id", "status", "column_name", "previous_value", "value", "applied_sql")
    (query_id,) = result["metrics"]["annotations"]["query_ids"]
    assert [row[1:] for row in gov.evidence("annotations", *fields) if row[0] == "second"] == [
        ("APPLIED", "EMAIL", "edited", "Address", f"{ddl(sent)[0]}\n-- query id {query_id}"),
        ("UNCHANGED", None, None, "1", None),
    ]
    assert gov.evidence("runs", "annotations_status") == [("SUCCESS",), ("SUCCESS",)]


def test_aliases_deprecation_and_pii_become_tags(gov):
    gov.sql(*(f"CREATE TAG {name}" for name in ("ALIAS_1", "DEPRECATED_ENABLED", "DEPRECATED_SINCE")))
    gov.sql("CREATE SCHEMA LAB.G", 'CREATE TAG LAB.G."lower"', "USE SCHEMA LAB.S", "CREATE TAG DEPRECATED_REPLACEMENT")
    block = {"aliases": ["mail"], "deprecated": {"since": "2024", "replacement": "phone"}, "pii": {"type": "email"}}
    gov.run(contract(annotations={"policy": "fail", "columns": {"email": block | {"tags": {"lab.g.lower": True}}}}))
    assert {tag: value for _, tag, value in column_tags(gov)} == {
        "ALIAS_1": "mail",
        "DEPRECATED_ENABLED": "true",
        "DEPRECATED_SINCE": "2024",
        "DEPRECATED_REPLACEMENT": "phone",
        "PII_ENABLED": "true",
        "PII_TYPE": "email",
        "PII_SENSITIVITY": "internal",
        "lower": "true",
    }


def test_an_inherited_tag_does_not_count_as_the_columns_own(gov):
    gov.run(contract(annotations={"table": {"tags": {"domain": "crm"}}}))
    gov.run(contract(annotations={"columns": {"id": {"tags": {"domain": "crm"}}}}))
    assert column_tags(gov) == [("ID", "DOMAIN", "crm")]


def test_a_failure_warns_and_stops_no_other_annotation(gov):
    gov.sql("CREATE TAG TIER ALLOWED_VALUES 'gold'")
    gov.server.fail(r"^ALTER.*SET TAG .*PII_TYPE", times=None, errno=3001, message="Insufficient privileges")
    tags = {"absent": "x", "tier": "tin", "pii_type": "email", "domain": "crm"}
    result = gov.run(contract(annotations={"columns": {"id": {"tags": tags}, "typo": {"description": "x"}}}))
    assert column_tags(gov) == [("ID", "DOMAIN", "crm")]
    assert len(gov.rows()) == 2
    assert result["metrics"]["annotations_status"] == "WARNED"
    (message,) = [warning["message"] for warning in result["warnings"] if warning["code"] == "ANNOTATIONS_FAILED"]
    for cause in ("LAB.S.ABSENT does not exist", "does not allow 'tin'", "Insufficient privileges", "no column typo"):
        assert cause in message
    assert [status for (status,) in gov.evidence("annotations", "status")] == ["APPLIED", *["FAILED"] * 4]


def test_policy_fail_stops_before_anything_is_created(gov):
    with pytest.raises(GovernanceError, match="ABSENT does not exist"):
        gov.run(contract(annotations={"policy": "fail", "table": {"tags": {"absent": "x"}}}))
    assert not exists(gov)
    assert gov.evidence("annotations", "key", "status") == [("absent", "FAILED")]


def test_policy_ignore_applies_nothing(gov):
    result = gov.run(contract(annotations={"policy": "ignore", "columns": {"id": {"description": "Key"}}}))
    assert comments(gov) == {}
    assert result["metrics"]["annotations_status"] == "IGNORED"


def test_validating_tags_checks_them_and_still_comments(gov):
    block = {"description": "Key", "tags": {"domain": "crm", "absent": "x"}}
    extensions = reviewed(annotation_tag_mode="validate_only")
    result = gov.run(contract(annotations={"columns": {"id": block}}, extensions=extensions))
    assert (comments(gov), column_tags(gov)) == ({"ID": "Key"}, [])
    assert gov.evidence("annotations", "key", "status") == [
        ("absent", "FAILED"),
        ("description", "APPLIED"),
        ("domain", "VALIDATED"),
    ]
    assert "ANNOTATIONS_FAILED" in codes(result)


def test_operations_are_recorded_at_no_cost(gov):
    operations = {"criticality": "high", "freshness_sla_minutes": 30, "ownership": {"steward": "data"}, "owners": ["a"]}
    gov.run(contract())
    with gov.watching() as plain:
        gov.run(contract())
    with gov.watching() as sent:
        gov.run(contract(operations=operations))
    assert len(sent) == len(plain)
    fields = ("criticality", "freshness_sla_minutes", "alert_on_failure", "ownership_json", "owners_json", "status")
    assert gov.evidence("operations", *fields) == [("high", 30, False, '{"steward":"data"}', '["a"]', "RECORDED")]


def test_data_metric_functions_follow_the_rules(gov):
    def declared(regions):
        rules = {"not_null": ["id"], "unique_key": ["id", "at"], "min_rows": 1, "max_null_ratio": {"email": 0.5}}
        extensions = reviewed(data_metric_functions=True, data_metric_schedule="TRIGGER_ON_CHANGES")
        return contract(
            **HASH_DIFF, quality_rules=rules | {"accepted_values": {"region": regions}}, extensions=extensions
        )

    function = "DATA_METRIC_FUNCTION_REFERENCES(REF_ENTITY_NAME => 'LAB.S.T', REF_ENTITY_DOMAIN => 'TABLE')"
    attached = f"TABLE(LAB.INFORMATION_SCHEMA.{function})"
    gov.run(declared(["EU", "US"]))
    names = ["ACCEPTED_VALUES", "DUPLICATE_COUNT", "NULL_COUNT", "NULL_PERCENT", "ROW_COUNT"]
    assert gov.rows(attached, "METRIC_NAME, SCHEDULE") == [(name, "TRIGGER_ON_CHANGES") for name in names]
    with gov.watching() as steady:
        gov.run(declared(["EU", "US"]))
    with gov.watching() as changed:
        gov.run(declared(["EU", "US", "JP"]))
    assert (len(ddl(steady)), len(ddl(changed))) == (0, 2)
    assert "'JP'" in gov.rows(attached, "METRIC_NAME, REF_ARGUMENTS")[0][1]


def test_an_account_without_data_metrics_still_gets_its_rows_and_tags(gov):
    declared = contract(
        quality_rules={"not_null": ["id"]},
        annotations={"columns": {"id": {"tags": {"domain": "crm"}}}},
        extensions=reviewed(data_metric_functions=True),
    )
    gov.server.fail(
        r"^(ALTER|SELECT).*DATA.METRIC.FUNCTION|\nUNION ALL .*DATA_METRIC", times=None, errno=2, message="No"
    )
    gov.run(declared)
    result = gov.run(declared)
    assert "DATA_METRICS_FAILED" in codes(result)
    assert result["metrics"]["annotations"] == {"unchanged": 1, "failed": 1, "query_ids": []}
    assert len(gov.rows()) == 4


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"annotations": {"table": {"tags": {"a": "x" * 257}}}}, "TAG_VALUE_TOO_LONG"),
        ({"annotations": {"table": {"tags": {"a.b.c.d": "x"}}}}, "GOVERNANCE_NAME"),
        ({"access": mask('un"closed')}, "GOVERNANCE_NAME"),
        ({"access": {"grants": [{"principal": "r", "privileges": "SELECT ON ACCOUNT --"}]}}, "UNKNOWN_PRIVILEGE"),
        ({"access": {"grants": [{"principal": "r", "privileges": "ownership"}]}}, "UNKNOWN_PRIVILEGE"),
        ({"access": mask(column="REGION") | row_filter()}, "MASKED_FILTER_COLUMN"),
        ({"extensions": reviewed(data_metric_functions=True, data_metric_schedule="hourly")}, "DATA_METRIC_SCHEDULE"),
    ],
)
def test_the_planner_refuses_what_snowflake_would(fields, code):
    assert [finding.code for finding in plan_snowflake_contract(contract(**fields)).blockers] == [code]
