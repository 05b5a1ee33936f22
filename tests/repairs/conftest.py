import shlex

import pytest
import yaml

from airflow_provider_contractforge_snowflake import manage_snowflake_state, undo_snowflake_run
from airflow_provider_contractforge_snowflake.errors import ProgressError
from tests.cli.conftest import account, cli, save  # noqa: F401
from tests.helpers import contract


@pytest.fixture
def undo(sf):
    return lambda run_id, **options: undo_snowflake_run(run_id, session=sf.connection, **options)


@pytest.fixture
def src(sf):
    """`sf` with a source of two rows."""
    sf.sql("CREATE TABLE SRC (ID INT, V VARCHAR)", "INSERT INTO SRC VALUES (1, 'a'), (2, 'b')")
    return sf


class Lab:
    """A source (ID, V, TS) and a contract's file, which each run writes anew."""

    def __init__(self, sf, folder, command):
        self.sf, self.sql, self.folder, self.command = sf, sf.sql, folder, command
        self.sql("CREATE TABLE SRC (ID INT, V VARCHAR, TS TIMESTAMP_NTZ)", "CREATE STAGE ST")

    def add(self, *rows):
        """A number for TS is that day of January 2024."""
        rows = [(key, value, f"2024-01-{at:02}" if isinstance(at, int) else at) for key, value, at in rows]
        self.sf.connection.cursor().executemany("INSERT INTO SRC (ID, V, TS) VALUES (%s, %s, %s)", rows)

    def put(self, name, text):
        (self.folder / name).write_text(text)
        self.sql(f"PUT 'file://{self.folder / name}' @ST/in/ AUTO_COMPRESS=FALSE OVERWRITE=TRUE")

    def file(self, fields, name="t"):
        path = self.folder / f"{name}.ingestion.yaml"
        path.write_text(yaml.safe_dump(contract(**fields)))
        return path

    def run(self, fields, name="t", **arguments):
        return self.sf.run(self.file(fields, name), **arguments)

    def state(self, action, fields, name="t", **arguments):
        return manage_snowflake_state(action, self.file(fields, name), session=self.sf.connection, **arguments)

    def column(self, name="ID", table="T"):
        return [value for (value,) in self.sf.rows(table, name)]

    def stops(self, fields, match, name="t", table="T", **arguments):
        """The commands that the run names. It must change no row."""
        before = self.sf.rows(table)
        with pytest.raises(ProgressError, match=match) as stop:
            self.run(fields, name, **arguments)
        assert self.sf.rows(table) == before
        return stop.value.repairs

    def repair(self, line):
        return self.command(*shlex.split(line)[1:])


@pytest.fixture
def lab(sf, tmp_path, cli, account):  # noqa: F811
    return Lab(sf, tmp_path, lambda *words: cli(*words, *account))
