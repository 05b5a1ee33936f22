"""Files on a stage or in object storage."""

from .reading import FileReader, load_files, sketch_files

READER = FileReader

__all__ = ["READER", "load_files", "sketch_files"]
