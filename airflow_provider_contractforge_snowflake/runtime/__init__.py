"""One run of a contract, from its state to its evidence. Nothing here imports Airflow."""
