"""Wording that messages and pages share."""


def counted(number: int, noun: str) -> str:
    """A number with its noun, which is plural unless the number is 1."""
    return f"{number} {noun}{'' if number == 1 else 's'}"
