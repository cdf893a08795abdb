"""Whole jobs, from paths to output folders."""
