"""One contender in a process of its own, so that its memory and imports are its own.

It reads one JSON request a line and answers with the seconds it took and its peak memory. It runs under our
interpreter and under the peer's, so it imports either product only on request.
"""

import json
import os
import resource
import sys
import time
from contextlib import redirect_stdout


def ours(connection):
    from airflow_provider_contractforge_snowflake import run_snowflake_contract

    return lambda request: run_snowflake_contract(session=connection, **request)


def peer(connection):
    from contractforge_snowflake import run_snowflake_contract
    from contractforge_snowflake.runtime.session import SnowflakeConnectorSession

    return lambda request: run_snowflake_contract(session=SnowflakeConnectorSession(connection), **request)


def bare(connection):
    return lambda request: connection.cursor().execute(request["sql"])


def build(options):
    import snowflake.connector

    from airflow_provider_contractforge_snowflake import build_snowflake_project

    return lambda request: build_snowflake_project(connect=lambda: snowflake.connector.connect(**options), **request)


def dbt(_):
    from dbt.cli.main import dbtRunner

    def run(request):
        folders = ["--project-dir", request["project"], "--profiles-dir", request["project"]]
        with redirect_stdout(sys.stderr):
            result = dbtRunner().invoke([request["command"], *folders, "--quiet", f"--threads={request['threads']}"])
        if not result.success:
            raise SystemExit(f"dbt failed: {result.exception or ''}")

    return run


def main():
    # On Linux a process's peak starts at the size of the parent that started it, and a fork's starts afresh.
    if child := os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    import snowflake.connector

    options = json.loads(input())
    with snowflake.connector.connect(**options) as connection:
        if sys.argv[1] == "dlt":
            from dlt_client import runner

            run = runner(options)
        elif sys.argv[1] in ("build", "dbt"):
            run = {"build": build, "dbt": dbt}[sys.argv[1]](options)
        else:
            run = {"ours": ours, "peer": peer, "bare": bare}[sys.argv[1]](connection)
        for line in sys.stdin:
            start = time.perf_counter()
            run(json.loads(line))
            seconds = time.perf_counter() - start
            kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1024 if sys.platform == "darwin" else 1)
            print(json.dumps({"seconds": seconds, "megabytes": kilobytes / 1024}), flush=True)


if __name__ == "__main__":
    main()
