import json

import pytest
import yaml
from click.testing import CliRunner

from airflow_provider_contractforge_snowflake.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command in a scratch folder, and checks its exit code. An unhandled error fails the test."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke


@pytest.fixture
def save(tmp_path):
    def write(content, name="c.yaml"):
        (tmp_path / name).write_text(yaml.safe_dump(content))
        return name

    return write


@pytest.fixture
def account(sf, tmp_path):
    """The arguments that lead a command to `sf`."""
    path = tmp_path / "connect.json"
    path.write_text(json.dumps({**sf.server.connect_options(), "database": "LAB", "schema": "S"}))
    return "--connect-options", path
