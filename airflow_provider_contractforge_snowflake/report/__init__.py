"""One self-contained HTML page about recent runs, from the evidence."""

from .facts import Facts, read_facts
from .page import render_page

__all__ = ["Facts", "read_facts", "render_page"]
