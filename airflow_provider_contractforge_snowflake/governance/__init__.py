"""Comments, tags, grants and policies: what the contract declares against what the target has."""

from .governor import Governor
from .records import add_operations
from .visibility import Written, may_have_row_policy

__all__ = ["Governor", "Written", "add_operations", "may_have_row_policy"]
