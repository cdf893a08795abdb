"""Public names of a package, imported when they are first used."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


class _LazyPackage(ModuleType):
    _homes: dict[str, str]

    def __getattr__(self, name: str) -> Any:
        if name not in self._homes:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        value = getattr(import_module(f"{self.__name__}.{self._homes[name]}"), name)
        setattr(self, name, value)
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the module `lbp` binds it here, which would hide the function `lbp`.
        if not (isinstance(value, ModuleType) and name in self._homes):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._homes})


def export_lazily(package: str, **homes: str) -> None:
    """Let `package` offer each name from the submodule given for it."""
    module = sys.modules[package]
    vars(module).update(_homes=homes, __all__=sorted(homes))
    module.__class__ = _LazyPackage
