"""Airflow's simple auth manager, with one user who may read one DAG only."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class Logins(SimpleAuthManager):
    def is_authorized_dag(self, *, user, details=None, **asked):
        barred = user.username == "seller" and details and details.id not in (None, "sales")
        return not barred and super().is_authorized_dag(user=user, details=details, **asked)
