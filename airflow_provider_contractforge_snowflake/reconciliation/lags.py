"""How late Account Usage may be. DAG files import this, so it stays free of heavy imports."""

from datetime import timedelta

HISTORY_LAG = timedelta(minutes=45)
ACCESS_LAG = timedelta(hours=3)
CREDITS_LAG = timedelta(hours=8)
# How long to wait for a row that is expected and not certain, before doing without it.
PATIENCE = timedelta(hours=24)
