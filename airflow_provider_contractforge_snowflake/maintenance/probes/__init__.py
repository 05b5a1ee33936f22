"""The doctor's probes, in the order in which they run."""

from . import access, deployment, files, loads, tables, transactions, values
from .bench import Probe

PROBES: tuple[Probe, ...] = (
    *transactions.PROBES,
    *values.PROBES,
    *tables.PROBES,
    *files.PROBES,
    *loads.PROBES,
    *access.PROBES,
    *deployment.PROBES,
)
