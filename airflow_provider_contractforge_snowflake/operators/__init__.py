"""Operators. Importing them loads neither the connector nor the engine."""

from .base import ContractForgeSnowflakeBaseOperator
from .build import ContractForgeSnowflakeBuildOperator
from .deployment import (
    ContractForgeSnowflakeDeployProjectOperator,
    ContractForgeSnowflakePublishOperator,
    ContractForgeSnowflakeRunProjectOperator,
)
from .health import ContractForgeSnowflakeHealthOperator
from .plan import ContractForgeSnowflakePlanOperator
from .quality_gate import SnowflakeDataQualityGateOperator
from .reconcile import ContractForgeSnowflakeReconcileCostOperator, ContractForgeSnowflakeReconcileLineageOperator
from .repairs import (
    ContractForgeSnowflakeQuarantineOperator,
    ContractForgeSnowflakeStateOperator,
    ContractForgeSnowflakeUndoOperator,
)
from .run import ContractForgeSnowflakeRunOperator

__all__ = [
    "ContractForgeSnowflakeBaseOperator",
    "ContractForgeSnowflakeBuildOperator",
    "ContractForgeSnowflakeDeployProjectOperator",
    "ContractForgeSnowflakeHealthOperator",
    "ContractForgeSnowflakePlanOperator",
    "ContractForgeSnowflakePublishOperator",
    "ContractForgeSnowflakeQuarantineOperator",
    "ContractForgeSnowflakeReconcileCostOperator",
    "ContractForgeSnowflakeReconcileLineageOperator",
    "ContractForgeSnowflakeRunOperator",
    "ContractForgeSnowflakeRunProjectOperator",
    "ContractForgeSnowflakeStateOperator",
    "ContractForgeSnowflakeUndoOperator",
    "SnowflakeDataQualityGateOperator",
]
