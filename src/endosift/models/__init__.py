"""Triage and tissue models: their recipes, and prediction from plain arrays."""
