"""Looking after an account: checking it before the first load, and pruning its evidence."""
