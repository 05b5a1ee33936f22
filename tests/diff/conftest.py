import pytest

from airflow_provider_contractforge_snowflake import diff_snowflake_contract
from tests.cli.conftest import account, cli  # noqa: F401
from tests.governance.conftest import acting, gov  # noqa: F401
from tests.http.conftest import _plain_environment, site  # noqa: F401
from tests.repairs.conftest import lab  # noqa: F401


@pytest.fixture
def diff(sf):
    """Gives a diff, and checks that it has written only to temporary tables, which are gone."""

    def compare(contract, **options):
        with sf.watching() as sent:
            found = diff_snowflake_contract(contract, session=sf.connection, **options)
        writes = [sql.split("(")[0].split("\n")[0] for sql in sent if sql.startswith(WRITES)]
        assert all('"CF_' in sql.replace('"CF_EVIDENCE"', "") for sql in writes), writes
        assert sum(sql.startswith("CREATE") for sql in writes) == sum(sql.startswith("DROP") for sql in writes)
        return found

    return compare


WRITES = ("CREATE", "ALTER", "DROP", "INSERT", "MERGE", "UPDATE", "DELETE", "COPY", "COMMENT", "GRANT")


def counts(found):
    assert found["rows"], found
    return tuple(found["rows"][name] for name in ("added", "removed", "changed"))
