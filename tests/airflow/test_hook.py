from datetime import timedelta

import pytest
from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from airflow_provider_contractforge_snowflake.errors import ContractError, StatementError
from airflow_provider_contractforge_snowflake.hooks import ContractForgeSnowflakeHook

pytestmark = pytest.mark.airflow


def parameters(hook, *names):
    with hook.session() as session:
        return [session.execute(f"SHOW PARAMETERS LIKE '{name}'").records[0]["value"] for name in names]


def test_a_key_pair_connection_gives_the_stock_hooks_arguments(airflow, mocker):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"phrase")
    )
    (airflow.folder / "key.p8").write_bytes(key)
    extra = {"account": "a", "host": "127.0.0.1", "port": 1, "private_key_file": str(airflow.folder / "key.p8")}
    airflow.add_connection("keyed", conn_type="snowflake", login="me", password="phrase", schema="s", extra=extra)
    connect = mocker.patch("snowflake.connector.connect")

    SnowflakeHook(snowflake_conn_id="keyed").get_conn()
    ContractForgeSnowflakeHook(snowflake_conn_id="keyed").get_conn()

    stock, ours = (call.kwargs | {"session_parameters": None} for call in connect.call_args_list)
    assert ours == stock
    assert (ours["host"], ours["port"], "password" in ours) == ("127.0.0.1", 1, False)
    assert ours["private_key"]


def test_session_parameters_are_merged_and_the_time_zone_stays(airflow):
    airflow.change_connection(session_parameters={"timezone": "Asia/Tokyo", "autocommit": False, "lock_timeout": 7})
    hook = ContractForgeSnowflakeHook(session_parameters={"QUERY_TAG": "mine"}, statement_timeout=timedelta(minutes=2))

    found = parameters(hook, "TIMEZONE", "AUTOCOMMIT", "LOCK_TIMEOUT", "STATEMENT_TIMEOUT_IN_SECONDS")

    assert found == ["Asia/Tokyo", "true", "7", "120"]


def test_queries_end_with_a_lost_session_unless_they_are_meant_to_outlive_it(airflow):
    assert parameters(ContractForgeSnowflakeHook(), "ABORT_DETACHED_QUERY", "LOCK_TIMEOUT") == ["true", "1800"]
    assert parameters(ContractForgeSnowflakeHook(detached=True), "ABORT_DETACHED_QUERY") == ["false"]


def test_leaving_the_session_commits_nothing(airflow, sf, source):
    with ContractForgeSnowflakeHook().session() as session:
        session.execute("BEGIN")
        session.execute("DELETE FROM LAB.S.SRC")

    assert sf.rows("SRC") == source


def test_a_wrong_password_is_terminal(airflow):
    airflow.change_connection(password="wrong")

    with pytest.raises(StatementError, match="password"):
        ContractForgeSnowflakeHook().get_conn()


@pytest.mark.parametrize("limit", [0, -1, "10 minutes"])
def test_a_statement_timeout_must_be_positive(airflow, limit):
    with pytest.raises(ContractError, match="statement_timeout"):
        ContractForgeSnowflakeHook(statement_timeout=limit).get_conn()
