"""Triggers, which wait in the triggerer for deferred tasks."""
