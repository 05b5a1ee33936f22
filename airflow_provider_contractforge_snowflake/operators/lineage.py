"""A run's result as OpenLineage datasets. Only the OpenLineage provider's listener causes this to be imported."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import InputDataset, OutputDataset
from openlineage.client.facet_v2 import (
    data_quality_assertions_dataset,
    external_query_run,
    output_statistics_output_dataset,
    schema_dataset,
)

from ..sql.quoting import Table, new_name, unquote

if TYPE_CHECKING:
    from ..hooks import ContractForgeSnowflakeHook


class _Stated(list[Any]):
    """Datasets that count as an answer even if there are none.

    Without an answer the provider reports the task's Assets, whose URIs name a connection and not an account.
    """

    def __bool__(self) -> bool:
        return True


def _namespace(hook: ContractForgeSnowflakeHook) -> str:
    """The one that Snowflake's own operators use."""
    database = hook.get_openlineage_database_info(hook.get_connection(hook.get_conn_id()))
    return f"{database.scheme}://{database.authority}"


def expected_lineage(target: Sequence[str | None], hook: ContractForgeSnowflakeHook) -> OperatorLineage[Any, Any]:
    """Before a run, the target if its name is certain. Only Snowflake can complete a name, or tell its letter case."""
    exact = [unquote(part) for part in target if part and new_name(part) == unquote(part)]
    outputs = [OutputDataset(_namespace(hook), Table(*exact).dotted)] if len(exact) == 3 else []
    return OperatorLineage(outputs=_Stated(outputs))


def lineage_of(result: Mapping[str, Any] | None, hook: ContractForgeSnowflakeHook) -> OperatorLineage[Any, Any]:
    if result is None:
        return OperatorLineage(outputs=_Stated())
    metrics, namespace = result["metrics"], _namespace(hook)
    facets: dict[str, Any] = {}
    statistics: dict[str, Any] = {}
    if columns := metrics.get("columns"):
        fields = [schema_dataset.SchemaDatasetFacetFields(name=name, type=type_) for name, type_ in columns]
        facets["schema"] = schema_dataset.SchemaDatasetFacet(fields=fields)
    if rules := metrics["quality_results"]:
        assertions = [_assertion(rule) for rule in rules]
        facets["dataQualityAssertions"] = data_quality_assertions_dataset.DataQualityAssertionsDatasetFacet(assertions)
    if result["status"] == "SUCCESS":
        written = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(rowCount=metrics["rows_written"])
        statistics["outputStatistics"] = written
    target = OutputDataset(namespace, Table.parse(result["target"]).dotted, facets=facets, outputFacets=statistics)
    query = metrics["write_query_id"]
    return OperatorLineage(
        inputs=[_source(name, namespace) for name in metrics["source"].get("inputs", ())],
        outputs=_Stated([] if result["status"] in ("DRY_RUN", "SKIPPED") else [target]),
        run_facets={"externalQuery": external_query_run.ExternalQueryRunFacet(query, namespace)} if query else {},
    )


def lineage_of_all(results: Sequence[Mapping[str, Any]], hook: ContractForgeSnowflakeHook) -> OperatorLineage[Any, Any]:
    """Several runs as one job, whose inputs are the tables that it does not write itself."""
    runs = [lineage_of(result, hook) for result in results]
    outputs = {(dataset.namespace, dataset.name): dataset for run in runs for dataset in run.outputs}
    inputs = {(dataset.namespace, dataset.name): dataset for run in runs for dataset in run.inputs}
    return OperatorLineage([inputs[key] for key in inputs if key not in outputs], _Stated(outputs.values()))


def _source(name: str, namespace: str) -> InputDataset:
    if "://" not in name:
        return InputDataset(namespace, name)
    url = urlsplit(name)
    return InputDataset(f"{url.scheme}://{url.netloc}", url.path.lstrip("/") or "/")


def _assertion(rule: Mapping[str, Any]) -> data_quality_assertions_dataset.Assertion:
    column = rule["columns"][0] if len(rule["columns"]) == 1 else None
    return data_quality_assertions_dataset.Assertion(rule["rule_name"], rule["status"] == "PASSED", column)
