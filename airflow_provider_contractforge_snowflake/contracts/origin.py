"""Where a value was written, for messages."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from .faults import FieldPath


@dataclass
class Origin:
    """The files behind a model. It takes no part in the model's equality."""

    path: Path | None = field(default=None, compare=False)

    def locate(self, path: str | FieldPath) -> str:
        return str(self.path or "contract")
