"""Comments, tags, grants and policies: what the contract declares against what the target has."""

from .governor import Governor, is_private
from .visibility import Written

__all__ = ["Governor", "Written", "is_private"]
