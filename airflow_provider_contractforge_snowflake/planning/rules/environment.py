"""The environment file."""

from __future__ import annotations

from ...contracts import Contract, Environment
from ..capability import SUPPORTED, UNSUPPORTED, WARNING, Capability, Hits, no_effect


def _other_adapter(_: Contract, environment: Environment) -> Hits:
    if environment.adapter != "snowflake":
        yield "environment.adapter", f"It is {environment.adapter!r}."


def _foreign_artifacts(_: Contract, environment: Environment) -> Hits:
    if "://" in (environment.artifacts.uri or ""):
        yield "environment.artifacts.uri", ""


ROWS = (
    Capability(
        "EVIDENCE",
        SUPPORTED,
        "environment.{name,adapter} "
        "environment.evidence.{database,schema,create_database,create_schema,validate_only_ddl,store}",
        "Where the `ctrl_` tables live, and whether they may be created.",
    ),
    Capability(
        "SESSION_SETTINGS",
        SUPPORTED,
        "environment.parameters.snowflake.{warehouse,role,secrets,external_access_integrations,local_folders}",
        "The warehouse and role of runs, and what they and the runner procedure may reach.",
    ),
    Capability(
        "PLACEMENT",
        SUPPORTED,
        "environment.parameters.snowflake.{databases,schema_prefix,variables,defer_to,account,connection}",
        "Where the contracts' tables are, the values of `{{ var:name }}`, and the only account to run in.",
    ),
    Capability(
        "DEPLOYMENT",
        SUPPORTED,
        "environment.artifacts.uri "
        "environment.parameters.snowflake.{runner_procedure,execute_as,python_runtime_version} "
        "environment.parameters.snowflake.runtime_{database,schema,create_database,create_schema} "
        "environment.parameters.snowflake.runtime_{wheel_uri,imports,packages,handler} "
        "environment.parameters.snowflake.task_{database,schema,create_database,create_schema}",
        "Used to publish contracts and to deploy a project as tasks, with its cron, time zone and dependencies.",
    ),
    Capability(
        "ARTIFACTS_URI",
        WARNING,
        "environment.artifacts.uri",
        "Contracts are published to an internal stage. Name one, as `@db.schema.stage`.",
        find=_foreign_artifacts,
    ),
    Capability(
        "CAPABILITIES",
        SUPPORTED,
        "environment.capabilities.{require,prefer,forbid}",
        "Each lists codes from this page, or subtargets, in any letter case.",
    ),
    Capability(
        "ENVIRONMENT_FOR_OTHER_ADAPTER",
        UNSUPPORTED,
        "environment.adapter",
        "Use an environment with `adapter: snowflake`.",
        find=_other_adapter,
    ),
    no_effect(
        "environment.{runtime,deployment,secrets,defaults,artifacts.*,evidence.*}",
        "Snowflake runs do not read this. Settings go under `parameters.snowflake`, and defaults in `project.yaml`.",
    ),
)
