"""Placing frames on the tissue, and blending them into mosaics."""
