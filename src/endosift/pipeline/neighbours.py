"""Giving each distinct frame its repeats, and its links to the distinct frames on either side."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

from endosift.geometry.view import View
from endosift.pipeline.stream import Step


class Comparer(Protocol):
    def describe(self, view: View) -> Any: ...

    def compare(self, earlier: Any, later: Any) -> Any: ...


@dataclass
class Linked:
    """A step that is not a repeat. One without a view has no description and no links."""

    step: Step
    repeats: list[Step] = field(default_factory=list)
    here: Any = None
    before: Any = None
    after: Any = None


class Linker:
    """Holds each distinct frame until the next one is known; stills pass straight through."""

    def __init__(self, comparer: Comparer | None, stills: bool) -> None:
        self._comparer, self._stills = comparer, stills
        self.waiting: Linked | None = None

    def push(self, steps: Iterable[Step]) -> list[Linked]:
        return [linked for step in steps for linked in self._push(step)]

    def flush(self) -> list[Linked]:
        waiting, self.waiting = self.waiting, None
        return [] if waiting is None else [waiting]

    def _push(self, step: Step) -> list[Linked]:
        if step.repeat_of is not None:
            assert self.waiting is not None
            self.waiting.repeats.append(step)
            return []
        linked = Linked(step)
        if step.view is not None and self._comparer is not None:
            linked.here = self._comparer.describe(step.view)
            if self.waiting is not None:
                link = self._comparer.compare(self.waiting.here, linked.here)
                self.waiting.after = linked.before = link
        ready = self.flush()
        if step.view is None or self._stills:
            return [*ready, linked]
        self.waiting = linked
        return ready
