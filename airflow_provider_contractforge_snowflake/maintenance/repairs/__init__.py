"""The commands that put a table right. Each is one commit of its target."""
