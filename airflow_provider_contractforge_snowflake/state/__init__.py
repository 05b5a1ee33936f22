"""What runs remember of a target. No other package knows how it is stored."""

from .models import Cache, Feed, TargetState, WatermarkState
from .store import StoredTarget

__all__ = ["Cache", "Feed", "StoredTarget", "TargetState", "WatermarkState"]
