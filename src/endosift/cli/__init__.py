"""Argument parsing and progress."""

from endosift.cli.main import main as main
