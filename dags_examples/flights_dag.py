"""An Airflow DAG of the project in flights/: a task for each contract, then sensors that record lineage and cost.

`contractforge-snowflake demo` runs it. It loads the nycflights13 data (CC0) from the stage NYCFLIGHTS.PUBLIC.LANDING.
"""

import os

from airflow_provider_contractforge_snowflake import ContractForgeSnowflakeDag

# The sensors follow Account Usage's delays of hours by themselves. The demo moves the clock, so it has them look often.
interval = os.environ.get("FLIGHTS_POKE_SECONDS")

dag = ContractForgeSnowflakeDag(
    project="flights/project.yaml",
    reconcile=["lineage", "cost", "wait"],
    reconcile_args={"poke_interval": float(interval), "timeout": 60} if interval else {},
)
