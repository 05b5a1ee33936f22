"""The documented columns of each view. One that the local Snowflake knows nothing about is NULL."""

from __future__ import annotations

from .. import datatypes as t


def _typed(kind: t.Type, names: str) -> dict[str, t.Type]:
    return dict.fromkeys(names.upper().split(), kind)


QUERY_HISTORY = {
    **_typed(
        t.TEXT,
        """query_id query_text database_name schema_name query_type user_name role_name warehouse_name warehouse_size
        warehouse_type query_tag execution_status error_message outbound_data_transfer_cloud
        outbound_data_transfer_region inbound_data_transfer_cloud inbound_data_transfer_region release_version role_type
        query_hash query_parameterized_hash secondary_role_stats query_retry_cause user_type user_database_name
        user_database_id user_schema_name user_schema_id agent_type""",
    ),
    **_typed(t.LTZ, "start_time end_time"),
    **_typed(
        t.NUMBER,
        """database_id schema_id session_id authn_event_id warehouse_id cluster_number error_code total_elapsed_time
        bytes_scanned bytes_written bytes_written_to_result bytes_read_from_result rows_produced rows_inserted
        rows_updated rows_deleted rows_unloaded bytes_deleted partitions_scanned partitions_total
        bytes_spilled_to_local_storage bytes_spilled_to_remote_storage bytes_sent_over_the_network compilation_time
        execution_time queued_provisioning_time queued_repair_time queued_overload_time transaction_blocked_time
        outbound_data_transfer_bytes inbound_data_transfer_bytes list_external_files_time
        external_function_total_invocations external_function_total_sent_rows external_function_total_received_rows
        external_function_total_sent_bytes external_function_total_received_bytes query_load_percent
        query_acceleration_bytes_scanned query_acceleration_partitions_scanned
        query_acceleration_upper_limit_scale_factor transaction_id child_queries_wait_time query_hash_version
        query_parameterized_hash_version rows_written_to_result query_retry_time fault_handling_time""",
    ),
    **_typed(t.FLOAT, "percentage_scanned_from_cache credits_used_cloud_services"),
    **_typed(t.BOOLEAN, "is_client_generated_statement"),
    **_typed(t.ARRAY, "bind_values"),
}
QUERY_ATTRIBUTION_HISTORY = {
    **_typed(t.TEXT, "query_id parent_query_id root_query_id"),
    **_typed(t.NUMBER, "warehouse_id"),
    **_typed(t.TEXT, "warehouse_name query_hash query_parameterized_hash query_tag user_name"),
    **_typed(t.LTZ, "start_time end_time"),
    **_typed(t.FLOAT, "credits_attributed_compute credits_used_query_acceleration"),
}
ACCESS_HISTORY = {
    **_typed(t.TEXT, "query_id"),
    **_typed(t.LTZ, "query_start_time"),
    **_typed(t.TEXT, "user_name"),
    **_typed(t.ARRAY, "direct_objects_accessed base_objects_accessed objects_modified"),
    **_typed(t.OBJECT, "object_modified_by_ddl"),
    **_typed(t.ARRAY, "policies_referenced"),
    **_typed(t.TEXT, "parent_query_id root_query_id event_source"),
    **_typed(t.VARIANT, "additional_properties"),
    **_typed(t.ARRAY, "agents_info"),
}
