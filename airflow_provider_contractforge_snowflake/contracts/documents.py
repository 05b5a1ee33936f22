"""The one reader of YAML and JSON files."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

import yaml


def read_document(path: str | PathLike[str]) -> dict[str, Any]:
    return dict(yaml.safe_load(Path(path).read_bytes()))
