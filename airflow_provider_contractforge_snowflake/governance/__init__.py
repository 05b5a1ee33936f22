"""Comments, tags, grants and policies: what the contract declares against what the target has."""

from .governor import Governor

__all__ = ["Governor"]
