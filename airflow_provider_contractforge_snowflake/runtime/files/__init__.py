"""Files on a stage or in object storage, as a feed."""

from .reading import load_files, open_files

__all__ = ["load_files", "open_files"]
