"""Comments, tags, grants and policies: what the contract declares against what the target has."""

from .governor import Governor, is_private
from .visibility import Written, may_have_row_policy

__all__ = ["Governor", "Written", "is_private", "may_have_row_policy"]
