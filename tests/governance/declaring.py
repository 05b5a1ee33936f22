"""Pieces of governed contracts, and what the account says of the target."""

GRANTS = [{"principal": "analyst", "privileges": ["select"]}]
PII = {"columns": {"email": {"pii": {"type": "email"}}}}
UPSERT = {"mode": "upsert", "merge_keys": ["id"]}
HASH_DIFF = {"mode": "hash_diff_upsert", "merge_keys": ["id"], "hash_keys": ["email", "region"]}
WHOLE = {"type": "table", "table": "LAB.S.SRC", "read": {"source_complete": True}}
SNAPSHOT = {"mode": "snapshot_reconcile_soft_delete", "merge_keys": ["id"], "source": WHOLE}
HISTORY = {"mode": "historical", "merge_keys": ["id"], "scd2_effective_from_column": "at"}


def reviewed(*codes, **settings):
    return {"snowflake": {"reviewed": list(codes), **settings}}


def mask(policy="stars", column="email", **more):
    return {"column_masks": [{"column": column, "function": policy, **more}]}


def row_filter(policy="eu_readers"):
    return {"row_filters": [{"name": "by_region", "function": policy, "columns": ["region"]}]}


def ddl(sent):
    """The statements that change governance or a lasting table's shape."""
    changing = ("ALTER", "COMMENT", "GRANT", "REVOKE", "CREATE TABLE")
    return [sql for sql in sent if sql.startswith(changing)]


def grants(sf, table="T"):
    return sorted((row[1], row[5]) for row in sf.sql(f"SHOW GRANTS ON TABLE {table}") if row[1] != "OWNERSHIP")


def policies(sf, table="LAB.S.T"):
    function = f"LAB.INFORMATION_SCHEMA.POLICY_REFERENCES(REF_ENTITY_NAME => '{table}', REF_ENTITY_DOMAIN => 'TABLE')"
    return sf.rows(f"TABLE({function})", "POLICY_NAME, REF_COLUMN_NAME")


def column_tags(sf):
    function = "LAB.INFORMATION_SCHEMA.TAG_REFERENCES_ALL_COLUMNS('LAB.S.T', 'TABLE')"
    return sf.rows(f"TABLE({function}) WHERE LEVEL = 'COLUMN'", "COLUMN_NAME, TAG_NAME, TAG_VALUE")


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


def exists(sf):
    return bool(sf.sql("SHOW TABLES LIKE 'T' IN SCHEMA LAB.S"))
