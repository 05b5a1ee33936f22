"""What a rebuild would do to a table, found out without writing to it."""
