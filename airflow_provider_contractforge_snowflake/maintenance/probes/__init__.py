"""The doctor's probes, in the order in which they run."""

from . import access, deployment, files, loads, transactions, values
from .bench import Probe

PROBES: tuple[Probe, ...] = (
    *transactions.PROBES,
    *values.PROBES,
    *files.PROBES,
    *loads.PROBES,
    *access.PROBES,
    *deployment.PROBES,
)
