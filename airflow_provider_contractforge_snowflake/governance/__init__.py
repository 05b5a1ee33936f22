"""Comments, tags, grants and policies: what the contract declares against what the target has."""

from .governor import Governor
from .protection import may_be_protected
from .records import add_operations
from .visibility import Written

__all__ = ["Governor", "Written", "add_operations", "may_be_protected"]
