"""Fitting and scoring triage models."""
