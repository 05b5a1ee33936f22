"""The same tables as a project of contracts and as a dbt project."""

import json
import re
from dataclasses import dataclass, replace

from airflow_provider_contractforge_snowflake.contracts import read_document

from . import FOLDER, statements

_PROFILE = ("account", "host", "port", "protocol", "user", "password", "role", "warehouse")
# Stand-ins for the tests of dbt_utils, which `dbt deps` would download. Each is one query, as there.
_MACROS = """
{% test holds(model, expression) %} select 1 from {{ model }} where not ({{ expression }}) {% endtest %}
{% test overall(model, expression) %}
select 1 from (select {{ expression }} as ok from {{ model }}) where not ok
{% endtest %}
"""
_MODEL = """{{{{ config(materialized='incremental', incremental_strategy='merge', unique_key='ORDER_ID') }}}}
{query}
{{% if is_incremental() %}} WHERE O.UPDATED_AT > (SELECT MAX(UPDATED_AT) FROM {{{{ this }}}}) {{% endif %}}
"""
_SNAPSHOT = """{{% snapshot {name} %}}
{{{{ config(unique_key='ORDER_ID', strategy='timestamp', updated_at='UPDATED_AT') }}}}
{query}
{{% endsnapshot %}}
"""


@dataclass(frozen=True)
class Table:
    """Orders by their key: merged behind a watermark, or kept as a history of the whole source."""

    name: str
    query: str
    rules: dict
    history: bool = False

    def contract(self):
        target = {"catalog": "LAB", "schema": "OURS", "table": self.name}
        contract = {"source": {"type": "sql", "query": self.query}, "target": target, "merge_keys": ["ORDER_ID"]}
        if self.history:
            policies = {"scd2_late_arriving_policy": "apply", "scd2_apply_as_deletes": "FALSE"}
            return contract | {"mode": "historical", "scd2_effective_from_column": "UPDATED_AT", **policies}
        return contract | {"mode": "upsert", "watermark_columns": ["UPDATED_AT"], "quality_rules": self.rules}

    def dbt_tests(self):
        rules = self.rules
        tests = [
            *(("not_null", {"column_name": name}) for name in rules.get("not_null", ())),
            *(("unique", {"column_name": name}) for name in rules.get("unique_key", ())),
            *(
                ("accepted_values", {"column_name": name, "values": values})
                for name, values in rules.get("accepted_values", {}).items()
            ),
            *(("holds", {"expression": rule["expression"]}) for rule in rules.get("expressions", ())),
            *(
                ("overall", {"expression": f"COUNT({name}) >= {1 - ratio} * COUNT(*)"})
                for name, ratio in rules.get("max_null_ratio", {}).items()
            ),
            *([("overall", {"expression": f"COUNT(*) >= {rules['min_rows']}"})] if "min_rows" in rules else ()),
        ]
        return [{kind: {"arguments": arguments}} for kind, arguments in tests]

    def digests(self):
        """A query of dbt's table and one of ours, which must give the same."""
        columns = ", ".join(re.findall(r"\b[OC]\.(\w+)", self.query.partition(" FROM ")[0]))
        for schema, prefix in (("DBT", "DBT_"), ("OURS", "")):
            window = f", {prefix}VALID_FROM, {prefix}VALID_TO" if self.history else ""
            yield f"SELECT COUNT(*), SUM(HASH({columns}{window})) FROM LAB.{schema}.{self.name}"


@dataclass(frozen=True)
class Workload:
    name: str
    tables: list[Table]
    seed: list[str]
    change: list[str]
    threads: int = 1
    dbt_command: str = "build"
    repeats: int | None = None


def write(tables, folder, connect_options):
    """The projects `ours` and `dbt`. JSON is YAML."""
    output = {"type": "snowflake", "database": "LAB", "schema": "DBT"} | {key: connect_options[key] for key in _PROFILE}
    steps = [{"name": table.name, "contracts": {"snowflake": f"{table.name}.ingestion.yaml"}} for table in tables]
    tested = [{"name": table.name, "data_tests": table.dbt_tests()} for table in tables if table.rules]
    flags = {"send_anonymous_usage_stats": False}
    files = {
        "ours/project.yaml": {"name": "shop", "execution_order": steps},
        "dbt/dbt_project.yml": {"name": "shop", "version": "1.0.0", "profile": "shop", "flags": flags},
        "dbt/profiles.yml": {"shop": {"target": "local", "outputs": {"local": output}}},
        "dbt/macros/tests.sql": _MACROS,
        "dbt/models/schema.yml": {"version": 2, "models": tested},
    }
    for table in tables:
        kind, template = ("snapshots", _SNAPSHOT) if table.history else ("models", _MODEL)
        files[f"dbt/{kind}/{table.name}.sql"] = template.format(name=table.name, query=table.query)
        files[f"ours/{table.name}.ingestion.yaml"] = table.contract()
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


def groups(rows):
    """Lists of workloads that share their tables. Before a build, a tenth of the rows of a source that changes do."""
    w3 = read_document(FOLDER / "w3_upsert_quality.ingestion.yaml")
    join, twenty = w3["source"]["query"], w3["quality_rules"]
    del twenty["required_columns"]
    twenty["not_null"].append("QUANTITY")
    two = {"not_null": ["ORDER_ID"], "unique_key": ["ORDER_ID"]}
    six = {
        "not_null": ["ORDER_ID", "CUSTOMER_ID", "AMOUNT"],
        "unique_key": ["ORDER_ID"],
        "accepted_values": {"STATUS": twenty["accepted_values"]["STATUS"]},
        "expressions": twenty["expressions"][:1],
    }
    seed = [sql.replace("{rows}", str(rows)) for sql in statements("seed.sql", "NUMS", "ORDERS", "CUSTOMERS")]
    (change,) = statements("between_runs.sql", "ORDERS")
    orders = "SELECT O.ORDER_ID, O.CUSTOMER_ID, O.STATUS, O.CURRENCY, O.QUANTITY, O.AMOUNT, O.UPDATED_AT FROM {} O"

    merge = Workload("Merge, 2 checks", [Table("ORDERS", join, two)], seed, [change])
    # `dbt run` leaves the tests out.
    idle = replace(merge, name="Nothing new", change=[], dbt_command="run")
    history = Table("ORDERS", orders.format("LAB.SRC.ORDERS"), {}, history=True)

    parts = [f"LAB.SRC.ORDERS_{number}" for number in range(50)]
    tables = [Table(f"ORDERS_{number}", orders.format(part), six) for number, part in enumerate(parts)]
    copies = [f"CREATE TABLE {part} AS SELECT * FROM LAB.SRC.ORDERS WHERE ORDER_ID <= {rows // 50}" for part in parts]
    changes = [change.replace("LAB.SRC.ORDERS", part) for part in parts]
    many = Workload("50 tables, all changed", tables, seed + copies, changes, threads=8, repeats=1)
    return [
        [merge, idle],
        [Workload("Merge, 20 checks", [Table("ORDERS", join, twenty)], seed, [change], threads=8)],
        [Workload("History", [history], seed, [change])],
        [many, replace(many, name="50 tables, 5 changed", change=changes[::10])],
    ]
