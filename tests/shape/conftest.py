import json

import pytest

from airflow_provider_contractforge_snowflake.sql.quoting import literal
from tests.helpers import contract


def parsed(schema, **steps):
    return {"parse_json": [{"column": "doc", "schema": schema}], **steps}


@pytest.fixture
def shaped(sf):
    """Puts documents (text, or values to write as JSON) in SRC(ID, DOC), loads them, and gives the target's rows."""

    def run(documents, shape, **fields):
        texts = [item if item is None or isinstance(item, str) else json.dumps(item) for item in documents]
        sf.sql("CREATE OR REPLACE TABLE SRC (ID INT, DOC VARCHAR)")
        if texts:
            sf.sql("INSERT INTO SRC VALUES " + ", ".join(f"({n}, {literal(text)})" for n, text in enumerate(texts, 1)))
        reviewed = {"snowflake": {"reviewed": "NESTED_SHAPE"}}
        sf.run(contract(shape=shape, layer="silver", extensions=reviewed, **fields))
        return sf.rows()

    return run
