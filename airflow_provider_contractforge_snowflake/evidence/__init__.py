"""The ctrl_ingestion_* tables: their format, and how rows reach them."""

from .rows import EvidenceRows, to_json
from .store import EvidenceStore
from .tables import FORMAT_VERSION, PRODUCER, refuse_newer

__all__ = ["FORMAT_VERSION", "PRODUCER", "EvidenceRows", "EvidenceStore", "refuse_newer", "to_json"]
