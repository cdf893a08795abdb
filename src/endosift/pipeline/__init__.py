"""The streaming engine: field, repeats, verdicts, voting and results."""
