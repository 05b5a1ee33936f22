"""The health of tables and its views, from the evidence. The report and Airflow's console both show these."""

from .facts import Facts, read_facts
from .health import Health, read_health
from .page import render_page

__all__ = ["Facts", "Health", "read_facts", "read_health", "render_page"]
