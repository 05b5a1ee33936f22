"""The loads that are compared: each a contract, its data, what changes between runs, and the bare write."""

import re
from dataclasses import dataclass
from pathlib import Path

from airflow_provider_contractforge_snowflake.contracts import read_document

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Workload:
    """`bare` has `{target}` and `{mark}`, which is the target's highest `watermark` and is looked up untimed."""

    name: str
    contract: dict
    source_table: str
    seed: list[str]
    change: list[str]
    bare: str
    watermark: str | None = None


def merge(source, key, columns, condition=""):
    sets = ", ".join(f"{name} = S.{name}" for name in columns if name not in key)
    return (
        f"MERGE INTO {{target}} T USING ({source}) S ON {' AND '.join(f'T.{name} = S.{name}' for name in key)} "
        f"WHEN MATCHED {condition} THEN UPDATE SET {sets} "
        f"WHEN NOT MATCHED THEN INSERT ({', '.join(columns)}) VALUES ({', '.join(f'S.{name}' for name in columns)})"
    )


def differing(columns):
    return "AND (" + " OR ".join(f"T.{name} IS DISTINCT FROM S.{name}" for name in columns) + ")"


def statements(file, *tables):
    """The file's statements that make a schema, or make or change one of the tables."""
    text = re.sub(r"(?m)^--.*", "", (FOLDER / file).read_text())
    wanted = rf"\s*(CREATE SCHEMA|(CREATE OR REPLACE TABLE|UPDATE) LAB\.SRC\.({'|'.join(tables)})\b)"
    return [statement.strip() for statement in text.split(";") if re.match(wanted, statement)]


def standard(rows):
    """The four workloads on which contractforge-snowflake 0.2.0 was first measured."""
    w1, w2, w3, w4 = (read_document(file) for file in sorted(FOLDER.glob("w*.ingestion.yaml")))

    def workload(name, contract, tables, bare, **more):
        seed = [sql.replace("{rows}", str(rows)) for sql in statements("seed.sql", "NUMS", *tables)]
        return Workload(name, contract, tables[0], seed, statements("between_runs.sql", *tables), bare, **more)

    def query(contract):
        return contract["source"]["query"]

    orders = re.findall(r"\b[OC]\.(\w+)", query(w3).partition(" FROM ")[0])
    newer = f"{query(w3)} WHERE O.UPDATED_AT > '{{mark}}'"
    wide = ["ID", *w2["hash_keys"]]
    return [
        workload("W1 append", w1, ["EVENTS"], f"INSERT INTO {{target}} {query(w1)}"),
        workload("W2 hash diff", w2, ["WIDE"], merge(query(w2), ["ID"], wide, differing(wide[1:]))),
        workload("W3 upsert", w3, ["ORDERS", "CUSTOMERS"], merge(newer, ["ORDER_ID"], orders), watermark="UPDATED_AT"),
        workload("W4 overwrite", w4, ["WIDE"], f"INSERT OVERWRITE INTO {{target}} {query(w4)}"),
    ]
