"""Sensors."""

from .reconcile import ContractForgeSnowflakeCostSensor, ContractForgeSnowflakeLineageSensor

__all__ = [
    "ContractForgeSnowflakeCostSensor",
    "ContractForgeSnowflakeLineageSensor",
]
