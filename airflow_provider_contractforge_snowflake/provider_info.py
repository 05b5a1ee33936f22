"""What Airflow reads to discover the provider. Airflow loads this during its own import, so it stays light."""

from __future__ import annotations

from . import __version__


def get_provider_info() -> dict[str, object]:
    return {
        "package-name": "airflow-provider-contractforge-snowflake",
        "name": "ContractForge Snowflake",
        "description": "Load Snowflake through YAML contracts: checked, atomic, safe to retry.",
        "versions": [__version__],
    }
