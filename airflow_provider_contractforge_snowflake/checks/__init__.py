"""The checks of `SnowflakeDataQualityGateOperator`. Importing them loads neither the connector nor the engine."""

from .base import BaseCheck, CheckResult, CheckStatus
from .builtin import AcceptedValuesCheck, CustomSQLCheck, FreshnessCheck, NullCheck, RowCountCheck, UniquenessCheck

__all__ = [
    "AcceptedValuesCheck",
    "BaseCheck",
    "CheckResult",
    "CheckStatus",
    "CustomSQLCheck",
    "FreshnessCheck",
    "NullCheck",
    "RowCountCheck",
    "UniquenessCheck",
]
