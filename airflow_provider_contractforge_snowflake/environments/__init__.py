"""Contracts and projects as they run in one environment. DAG parsing imports this, so models load on first use."""
