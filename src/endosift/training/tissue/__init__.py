"""Fitting and scoring tissue models."""
