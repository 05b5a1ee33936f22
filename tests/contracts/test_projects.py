import json
import subprocess
import sys

import pytest

from airflow_provider_contractforge_snowflake.contracts import (
    Schedule,
    load_contract,
    load_environment,
    load_graph,
    load_project,
    load_project_contracts,
    resolve_reference,
)
from airflow_provider_contractforge_snowflake.errors import ContractError
from airflow_provider_contractforge_snowflake.planning import validate_project

PLAIN = {"source": "s", "target": {"table": "t"}}


def step(name, *depends_on):
    return {"name": name, "contracts": {"dev": f"c/{name}.ingestion.yaml"}, "depends_on": list(depends_on)}


@pytest.fixture
def shop(write):
    """A project listed downstream first: gold reads silver by placeholder, and silver reads bronze by ref."""
    query = "SELECT * FROM {{ table_ref:silver.ORDERS }}"
    write(
        "c/gold.ingestion.yaml",
        {"source": {"type": "sql", "query": query}, "target": {"table": "sums"}, "layer": "gold"},
    )
    write("c/gold.operations.yaml", {"technical_owner": "finance"})
    write("c/gold.annotations.yaml", {"table": {"description": "Sums"}})
    silver = {"source": {"type": "table", "ref": "bronze.orders"}, "target": {"table": "orders"}, "layer": "silver"}
    write("c/silver.ingestion.yaml", silver | {"tags": "daily", "owner": "shop"})
    write(
        "c/bronze.ingestion.yaml", {"source": "erp.public.orders", "target": {"table": "orders", "schema": "landing"}}
    )
    write("dev.yaml", {"name": "dev"})
    defaults = {
        "catalog": "common",
        "schemas": {"silver": "clean", "default": "marts"},
        "mode": {"gold": "overwrite"},
        "operations": {"technical_owner": "platform", "criticality": "low"},
        "adapters": {"snowflake": {"catalog": "lab"}, "aws": {"catalog": "glue"}},
    }

    def project(**fields):
        steps = [step("gold"), step("silver"), step("bronze")]
        base = {"name": "shop", "environments": {"dev": "dev.yaml"}, "defaults": defaults, "execution_order": steps}
        return write("project.yaml", base | fields)

    return project


def test_siblings_and_their_lines(write):
    path = write("orders/daily.ingestion.yaml", PLAIN | {"access": {"mode": "validate_only"}})
    write("orders/daily.Access.YML", {"mode": "apply", "grants": [{"principal": "bi", "privileges": "select"}]})
    write("orders/daily.environment.json", '{"name": "prod"}')
    contract = load_contract(path)
    assert (contract.access.mode, contract.access.grants[0].privileges) == ("validate_only", ["SELECT"])
    assert "replaces the contract's own access section" in contract.metadata.warnings[0]
    assert contract.locate("access.grants[0].privileges") == f"{path.parent}/daily.Access.YML:4"
    assert contract.locate("target.table") == f"{path}:3"
    assert (contract.origin, contract.label, contract.project_name) == (path, "orders/daily", None)
    assert load_environment(None, contract).name == "prod"
    assert load_environment({"name": "mine"}, contract).name == "mine"


@pytest.mark.parametrize(
    ("siblings", "message"),
    [
        ({"a.annotations.yaml": "policy: warn\ntabel: {}"}, "a.annotations.yaml:2: annotations.tabel: unknown field"),
        ({"a.access.yaml": "access:\n  mode: apply"}, "a.access.yaml:1: access: the file is the access section"),
        ({"a.access.yaml": "mode: apply", "a.access.json": "{}"}, "a.access.json and a.access.yaml both hold"),
    ],
)
def test_faults_in_siblings(write, siblings, message):
    for name, text in siblings.items():
        write(name, text)
    with pytest.raises(ContractError, match=message):
        load_contract(write("a.ingestion.yaml", PLAIN))


def connected(path):
    return PLAIN | {"source": {"type": "connection", "connection_path": path, "request": {"params": {"b": 2}}}}


def test_a_connection_is_merged_under_the_contract(write):
    write("project.yaml", {"name": "p"})
    shared = {"type": "rest_api", "request": {"url": "https://example.com", "params": {"a": 1, "b": 1}}}
    write("connections/api.yaml", {"source": shared})
    path = write("c/a.ingestion.yaml", connected("project://connections/api.yaml"))
    source = load_contract(path).source
    assert (source.kind, source.request["params"]) == ("rest_api", {"a": 1, "b": 2})
    write("connections/api.yaml", {"source": {"pagnation": {}} | shared})
    with pytest.raises(ContractError, match=r"api.yaml:2: source.pagnation: unknown field"):
        load_contract(path)


@pytest.mark.parametrize(
    "named", ["../outside.yaml", "project://../outside.yaml", "{tmp}/outside.yaml", "link.yaml", "up/outside.yaml"]
)
def test_connections_stay_inside_the_project(write, tmp_path, named):
    write("p/project.yaml", {"name": "p"})
    (tmp_path / "p/link.yaml").symlink_to(write("outside.yaml", {"type": "table", "table": "x"}))
    (tmp_path / "p/up").symlink_to(tmp_path)
    with pytest.raises(ContractError, match=r"source.connection_path: (may not be absolute|leads outside)"):
        load_contract(write("p/a.ingestion.yaml", connected(named.format(tmp=tmp_path))))


def test_siblings_and_steps_stay_inside_the_project(write, tmp_path):
    path = write("p/a.ingestion.yaml", PLAIN)
    (tmp_path / "p/a.access.yaml").symlink_to(write("p2/outside.yaml", {"mode": "apply"}))
    with pytest.raises(ContractError, match=r"a.access.yaml: leads outside"):
        load_contract(path)
    project = write("p/project.yaml", {"execution_order": [{"name": "a", "contracts": {"dev": "../p2/outside.yaml"}}]})
    with pytest.raises(ContractError, match="the contract of step 'a' leads outside"):
        load_graph(project)


def test_a_project_behind_a_link_loads(shop, tmp_path, tmp_path_factory):
    shop()
    link = tmp_path_factory.mktemp("synced") / "current"
    link.symlink_to(tmp_path)
    assert len(load_graph(link).steps) == 3


def test_defaults_and_producers(shop):
    root = shop().parent
    gold = load_contract(root / "c/gold.ingestion.yaml")
    assert (str(gold.target.name), gold.mode, gold.project_name) == ("lab.marts.sums", "overwrite", "shop")
    assert (gold.operations.ownership.technical_owner, gold.operations.criticality) == ("finance", "low")
    published = load_contract(gold.to_mapping())
    assert (published, published.label) == (gold, "c/gold")
    assert str(resolve_reference(published, "silver.ORDERS").name) == "lab.clean.orders"
    contracts = load_project_contracts(root)
    assert list(contracts) == ["bronze", "silver", "gold"]
    assert (contracts["gold"], contracts["silver"].mode) == (gold, "append")


def test_a_bad_default_is_located_in_the_project(shop):
    path = shop(defaults={"schema_policy": "strct"})
    with pytest.raises(ContractError, match=r"project.yaml:5: schema_policy: unknown value; did you mean 'strict'"):
        load_contract(path.parent / "c/bronze.ingestion.yaml")


def test_a_reference_is_never_guessed(shop, write):
    write("c/prod.ingestion.yaml", {"source": "s", "target": {"table": "orders", "schema": "live"}})
    steps = [step("silver"), step("bronze")]
    steps[0]["contracts"]["prod"], steps[1]["contracts"]["prod"] = "c/silver.ingestion.yaml", "c/prod.ingestion.yaml"
    silver = shop(execution_order=steps).parent / "c/silver.ingestion.yaml"
    with pytest.raises(ContractError, match="choose an environment key"):
        load_contract(silver)
    assert load_contract(silver, environment_key="prod").references["bronze.orders"].schema_ == "live"
    write("c/prod.ingestion.yaml", "target: [")
    with pytest.raises(ContractError, match="may be written by a step that cannot be read"):
        load_contract(silver, environment_key="prod")


def test_graph(shop):
    graph = load_graph(
        shop(schedule={"cron": "@Daily", "timezone": "Europe/Paris", "adapters": {"snowflake": {"enabled": "no"}}})
    )
    bronze, silver, gold = graph.steps
    assert graph.edges == [("bronze", "silver"), ("silver", "gold")]
    assert (bronze.source_table, bronze.owner, bronze.layer) == ("erp.public.orders", "platform", "bronze")
    assert (silver.references, silver.tags, silver.owner) == ((("lab", "landing", "orders"),), ("daily",), "shop")
    assert (gold.target, gold.owner, gold.description) == (("lab", "marts", "sums"), "finance", "Sums")
    assert graph.schedule == Schedule("0 0 * * *", "Europe/Paris", enabled=False)
    assert graph.environment_path.name == "dev.yaml"


def test_reading_ones_own_target_is_no_cycle(shop, write):
    write(
        "c/bronze.ingestion.yaml", {"source": {"type": "table", "ref": "bronze.orders"}, "target": {"table": "orders"}}
    )
    assert load_graph(shop()).steps[0].upstream == ()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"execution_order": [step("bronze", "silver"), step("silver")]}, "cycle: bronze -> silver -> bronze"),
        ({"execution_order": [step("bronze", "bronze")]}, "cycle: bronze -> bronze"),
        ({"execution_order": [step("bronze"), step("silver", "bronz")]}, "depends on 'bronz'.* did you mean 'bronze'"),
        ({"execution_order": [step("bronze"), step("bronze")]}, "two steps are named 'bronze'"),
        ({"execution_order": [step("absent")]}, r"absent.ingestion.yaml: cannot be read.*step 'absent'"),
        ({"execution_order": [step("bronze") | {"depend_on": []}]}, "did you mean 'depends_on'"),
        ({"execution_order": []}, "execution_order: is required"),
        ({"shedule": {}}, "did you mean 'schedule'"),
        ({"defaults": {"catalogue": "x"}}, "did you mean 'catalog'"),
        ({"environments": {"prod": "dev.yaml"}}, "has no entry for 'dev'"),
        ({"schedule": {"cron": "0 6 * *"}}, "schedule.cron: should have five fields"),
        ({"schedule": {"cron": "61 6 * * *"}}, "is not a cron expression"),
        ({"schedule": {"cron": "0 6 31 2 *"}}, "ever fires"),
        ({"schedule": {"timezone": "Paris"}}, "schedule.timezone: unknown time zone"),
    ],
)
def test_project_faults_are_the_same_for_airflow_and_for_validation(shop, fields, message):
    path = shop(**fields)
    with pytest.raises(ContractError, match=message) as error:
        load_graph(path)
    assert [str(fault) for fault in validate_project(path)] == [str(error.value)]


def test_validation_reports_every_fault(shop, write):
    assert validate_project(shop()) == []
    write("c/bronze.ingestion.yaml", PLAIN | {"mode": "upsert"})
    write("c/gold.annotations.yaml", {"policy": "wrn"})
    faults = validate_project(shop(execution_order=[step("bronze", "nothing"), step("gold")]))
    assert [(fault.stage, fault.step, fault.code) for fault in faults] == [
        ("graph", None, None),
        ("plan", "bronze", "MERGE_KEYS_REQUIRED"),
        ("load", "gold", None),
    ]
    assert "bronze.ingestion.yaml:4: mode: MERGE_KEYS_REQUIRED" in faults[1].message


def test_environment_keys():
    steps = [{"name": "a", "contracts": {"dev": "a.yaml", "prod": "b.yaml"}}]
    assert load_project({"execution_order": steps, "default_environment": "prod"}).choose_key() == "prod"
    with pytest.raises(ContractError, match="choose an environment key"):
        load_project({"execution_order": steps}).choose_key()
    with pytest.raises(ContractError, match="did you mean 'prod'"):
        load_graph({"execution_order": steps}, "prd")


def test_the_graph_needs_no_heavy_import(shop):
    code = (
        "import sys; from airflow_provider_contractforge_snowflake.contracts import load_graph;"
        "heavy = {'pydantic', 'sqlglot', 'snowflake.connector', 'airflow'};"
        "print(len(load_graph(sys.argv[1]).steps), heavy & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, shop()], text=True) == "3 set()\n"


def test_a_step_loaded_by_itself_gets_its_projects_environment(tmp_path):
    def project(keys):
        environments, contracts = ({key: path.format(key) for key in keys} for path in ("{}.yaml", "a.ingestion.yaml"))
        listing = {"environments": environments, "execution_order": [{"name": "a", "contracts": contracts}]}
        (tmp_path / "project.yaml").write_text(json.dumps(listing))

    def evidence(file, **arguments):
        return load_environment(None, load_contract(tmp_path / file, **arguments)).evidence.schema_

    for name in ("a", "unlisted"):
        (tmp_path / f"{name}.ingestion.yaml").write_text("source: S\ntarget: {table: T}")
    for key in ("dev", "prod"):
        (tmp_path / f"{key}.yaml").write_text(f"evidence: {{schema: {key}}}")
    project(["prod"])
    assert (evidence("a.ingestion.yaml"), evidence("unlisted.ingestion.yaml")) == ("prod", "CF_EVIDENCE")
    project(["dev", "prod"])
    assert evidence("a.ingestion.yaml", environment_key="dev") == "dev"
    with pytest.raises(ContractError, match="choose an environment key"):
        evidence("a.ingestion.yaml")
