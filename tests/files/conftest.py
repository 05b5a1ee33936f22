import io

import pytest

from airflow_provider_contractforge_snowflake.session import Session
from tests.helpers import contract


class Stage:
    """The stage LAB.S.ST, and contracts that read its folder `in`."""

    def __init__(self, sf):
        self.sf = sf
        sf.sql("CREATE STAGE ST")

    def put(self, content, name="a.csv"):
        data = content.encode() if isinstance(content, str) else content
        Session(self.sf.connection).put(io.BytesIO(data), f"@ST/in/{name}")

    def contract(self, data_format="csv", options=None, source=None, **fields):
        source = {"type": "staged_files", "path": "@ST/in/", "format": data_format, **(source or {})}
        reviewed = {"snowflake": {"reviewed": ["INCREMENTAL_FILES"]}} if "incremental" in source["type"] else {}
        return contract(source={**source, "options": options or {}}, extensions=reviewed, **fields)

    def load(self, *arguments, **fields):
        return self.sf.run(self.contract(*arguments, **fields))


@pytest.fixture
def stage(sf):
    return Stage(sf)
