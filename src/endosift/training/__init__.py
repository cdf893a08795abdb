"""Fitting models to labelled frames; folds and metrics."""
