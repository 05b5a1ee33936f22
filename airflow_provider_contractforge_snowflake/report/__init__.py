"""One self-contained HTML page about recent runs, from the evidence."""

from .facts import Facts, read_facts
from .health import Health, read_health
from .page import render_page

__all__ = ["Facts", "Health", "read_facts", "read_health", "render_page"]
