"""Operational databases. The worker reads them, and uploads the rows as Parquet."""

from .reading import DatabaseReader as READER

__all__ = ["READER"]
