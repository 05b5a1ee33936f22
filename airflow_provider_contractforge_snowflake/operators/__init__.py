"""Operators. Importing them loads neither the connector nor the engine."""

from .base import ContractForgeSnowflakeBaseOperator

__all__ = [
    "ContractForgeSnowflakeBaseOperator",
]
