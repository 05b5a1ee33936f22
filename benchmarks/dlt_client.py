"""dlt as a contender, answering as `client` does. It runs in an environment of its own."""

import os

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
os.environ["RUNTIME__LOG_LEVEL"] = "ERROR"

import dlt
from dlt.destinations.impl.snowflake.configuration import SnowflakeCredentials
from dlt.sources.sql_database import sql_table


def runner(options):
    assert options["host"] == "127.0.0.1"
    # dlt's own `host` is the account's name, so the address is added here.
    plain, address = SnowflakeCredentials.to_connector_params, ("host", "port", "protocol")
    SnowflakeCredentials.to_connector_params = lambda self: plain(self) | {name: options[name] for name in address}
    credentials = {"database": "LAB", "host": options["account"], "username": options["user"]}
    credentials |= {name: options[name] for name in ("password", "warehouse", "role")}

    def run(request):
        orders = sql_table(
            request["url"],
            table="orders",
            backend=request["backend"],
            backend_kwargs={"return_type": "arrow_stream"} if request["backend"] == "connectorx" else {},
            chunk_size=100_000,
            incremental=dlt.sources.incremental("version") if request["incremental"] else None,
            primary_key="order_id" if request["incremental"] else None,
            write_disposition="merge" if request["incremental"] else "replace",
        )
        destination = dlt.destinations.snowflake(credentials)
        name, folder = request["schema"].lower(), request["folder"]
        dlt.pipeline(name, pipelines_dir=folder, destination=destination, dataset_name=name).run(orders)

    return run
