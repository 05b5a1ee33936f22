"""The shapes of ContractForge's example contracts, over rows made up from their own schemas."""

import json

import pytest

from airflow_provider_contractforge_snowflake.contracts import load_contract
from airflow_provider_contractforge_snowflake.sql.quoting import literal, new_name, quote
from airflow_provider_contractforge_snowflake.sql.shape_types import ArrayOf, Struct, parse_schema
from tests.helpers import contract
from tests.planning.test_corpus import SHARED

PATHS = [path for path in sorted(SHARED.glob("corpus/**/*.ingestion.yaml")) if " shape:" in path.read_text()]
# Most examples come in a copy for each platform.
PATHS = list({path.name: path for path in PATHS}.values())
SAMPLES = {"VARCHAR": "7", "NUMBER": 7, "FLOAT": 7.5, "BOOLEAN": True}


def sample(type_):
    if isinstance(type_, Struct):
        return {name: sample(field) for name, field in type_.fields.items()}
    return [sample(type_.item)] * 3 if isinstance(type_, ArrayOf) else SAMPLES[type_.family]


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.name.partition(".")[0])
def test_the_shape_fills_every_column(sf, path):
    example = load_contract(path)
    shape = example.effective_shape
    made = {step.output for step in (*shape.parse_json, *shape.arrays)}
    values = {
        name: "'2024-01-01 10:00:00'" if column.cast == "TIMESTAMP" else "7"
        for name, column in shape.columns.items()
        if "." not in name and name not in made and not column.expression
    }
    for step in shape.parse_json:
        values[step.column] = literal(json.dumps(sample(parse_schema(step.schema_text(example.schemas)))))
    query = "SELECT " + ", ".join(f"{value} AS {quote(new_name(name))}" for name, value in values.items())
    fields = {"shape": shape.to_mapping(), "schemas": example.schemas, "layer": "silver"}
    reviewed = {"snowflake": {"reviewed": "NESTED_SHAPE"}}
    sf.run(contract(source={"type": "sql", "query": query}, extensions=reviewed, **fields))
    assert list(sf.types()) == [column.alias.upper() for column in shape.columns.values()]
    assert [None in row for row in sf.rows()] == [False] * 3 ** len(shape.arrays)
