"""The errors that endosift raises on purpose."""


class InputError(ValueError):
    """A file, array or setting cannot be used. The message says which, why, and what to do."""


class MissingExtraError(InputError):
    """A feature needs packages that are not installed."""

    def __init__(self, extra: str) -> None:
        super().__init__(extra)
        self.extra = extra

    def __str__(self) -> str:
        return (
            f"This needs the '{self.extra}' extra. "
            f'In the endosift folder, run: pip install ".[{self.extra}]"'
        )
