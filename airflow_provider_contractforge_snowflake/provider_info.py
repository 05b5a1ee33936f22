"""What Airflow reads to discover the provider. Airflow loads this during its own import, so it stays light."""

from __future__ import annotations

from .version import __version__

CONFIG_SECTION = "contractforge_snowflake"


def get_provider_info() -> dict[str, object]:
    integration = "ContractForge Snowflake"

    def modules(name: str) -> list[dict[str, object]]:
        return [{"integration-name": integration, "python-modules": [f"{__package__}.{name}"]}]

    account = {
        "description": "The account in the URIs of table Assets. When empty, the connection id stands for it.",
        "version_added": "0.1.0",
        "type": "string",
        "example": "myorg-myaccount",
        "default": None,
    }
    return {
        "package-name": "airflow-provider-contractforge-snowflake",
        "name": integration,
        "description": "Load Snowflake through YAML contracts: checked, atomic, safe to retry.",
        "versions": [__version__],
        **{role: modules(role) for role in ("hooks", "operators", "sensors", "triggers")},
        "extra-links": [f"{__package__}.links.SnowsightLink"],
        "config": {CONFIG_SECTION: {"description": f"The {integration} provider.", "options": {"account": account}}},
    }
