"""Failures and callbacks that a test attaches to chosen statements."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from .statement import Record

Match = str | re.Pattern[str] | Callable[[Record], object] | None


@dataclass
class Trigger:
    """An action on the ``nth`` matching statement and the ``times - 1`` after it; ``fired`` counts its runs."""

    match: Match
    action: Callable[[Record], object]
    after: bool
    nth: int
    times: int | None
    fired: int = 0
    _seen: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def cancel(self) -> None:
        self.times = 0

    def offer(self, record: Record) -> None:
        if not matches(self.match, record):
            return
        with self._lock:
            self._seen += 1
            if self._seen < self.nth or (self.times is not None and self.fired >= self.times):
                return
            self.fired += 1
        self.action(record)


def matches(match: Match, record: Record) -> bool:
    if isinstance(match, str):
        return bool(re.search(match, record.sql, re.IGNORECASE | re.DOTALL))
    if isinstance(match, re.Pattern):
        return bool(match.search(record.sql))
    return match is None or bool(match(record))
