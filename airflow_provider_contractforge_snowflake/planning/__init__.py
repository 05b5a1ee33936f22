"""What can run, and why not."""

from .plan import Finding, Plan, PlanStep, Status
from .planner import plan_contract
from .projects import ProjectFault, validate_project

__all__ = ["Finding", "Plan", "PlanStep", "ProjectFault", "Status", "plan_contract", "validate_project"]
