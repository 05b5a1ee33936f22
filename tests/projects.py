"""A short way to write a project with development, pull request and production environments."""

import json

ENVIRONMENTS = {"prod": {}, "dev": {"schema_prefix": "DEV_"}, "pr": {"schema_prefix": "PR_", "defer_to": "prod"}}


def step(source, **fields):
    """An overwrite, from a query or a table."""
    source = {"type": "sql", "query": source} if str(source).startswith("SELECT") else source
    return {"source": source, "mode": "overwrite", **fields}


def write_project(folder, contracts, **environments):
    """Each step writes the table of its name in LAB.S. An environment is given as its `parameters.snowflake`."""
    folder.mkdir(exist_ok=True)
    environments = ENVIRONMENTS | environments
    files = {f"{key}.json": {"name": key, "parameters": {"snowflake": own}} for key, own in environments.items()}
    files |= {f"{name}.ingestion.json": {"target": {"table": name}, **own} for name, own in contracts.items()}
    files["project.yaml"] = {
        "name": "shop",
        "environments": {key: f"{key}.json" for key in environments},
        "default_environment": "prod",
        "defaults": {"catalog": "LAB", "schema": "S"},
        "execution_order": [{"name": name, "contract": f"{name}.ingestion.json"} for name in contracts],
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=1))
    return folder
