"""The long job of a study, on a thread of its own, with the progress that its pages show."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event, Lock, Thread
from typing import Protocol

from endosift.errors import Cancelled, InputError
from endosift.pipeline.tasks import Progress

_LOG = logging.getLogger("endosift")
_ENDINGS_TOLD = 20


class Work(Protocol):
    def __call__(self, *, progress: Progress, cancel: Event) -> object: ...


@dataclass
class Job:
    """A workflow that is running or has run.

    Attributes
    ----------
    resumable : bool
        It keeps what it has finished, so another job may take its place.
    then : callable or None
        Gives the job that follows its success.
    """

    title: str
    work: Work
    resumable: bool = False
    then: "Callable[[], Job] | None" = None
    cancel: Event = field(default_factory=Event)
    succeeded: bool | None = None
    error: str | None = None
    step: str = ""
    share: float | None = None
    _recordings: tuple[int, int] = (0, 0)

    def report(self, step: str, done: int, total: int | None) -> None:
        """Take a workflow's progress. Among many recordings, the bar counts those."""
        if step == "Recordings":
            self._recordings = done, total or 0
        finished, count = self._recordings
        if count > 1 and (step == "Recordings" or finished < count):
            self.step, self.share = f"{finished:,} of {count:,} recordings", finished / count
        else:
            self.step, self.share = step, min(done / total, 1) if total else None


class Jobs:
    """Runs one job at a time."""

    def __init__(self) -> None:
        self._jobs: list[Job] = []
        self._thread: Thread | None = None
        self._lock = Lock()

    @property
    def running(self) -> Job | None:
        return next((job for job in self._jobs[-1:] if job.succeeded is None), None)

    def start(self, job: Job) -> int:
        """Start a job as soon as a resumable one has given way, and return its number."""
        with self._lock:
            if running := self.running:
                if not (running.resumable or running.cancel.is_set()):
                    raise InputError(f"{running.title} is under way. Wait for it, or cancel it.")
                running.cancel.set()
            self._jobs.append(job)
            self._thread = Thread(target=self._run, args=(job, self._thread), daemon=True)
            self._thread.start()
            return len(self._jobs) - 1

    def cancel(self) -> None:
        """Stop the running job, or else dismiss the last one's failure."""
        for job in self._jobs[-1:]:
            job.cancel.set()
            job.error = None

    def close(self, seconds: float) -> None:
        """Stop the running job, and give it so long to clear up."""
        self.cancel()
        if self._thread is not None:
            self._thread.join(seconds)

    def status(self) -> dict[str, object]:
        """Return the job that a page should show, and whether each of the last ones succeeded."""
        recent = list(enumerate(self._jobs))[-_ENDINGS_TOLD:]
        ended = {number: job.succeeded for number, job in recent if job.succeeded is not None}
        for job in self._jobs[-1:]:
            if job.succeeded is None or job.error:
                step = "Stopping…" if job.cancel.is_set() else job.step
                facts = {"title": job.title, "step": step, "share": job.share, "error": job.error}
                return {"job": facts | {"running": job.succeeded is None}, "ended": ended}
        return {"job": None, "ended": ended}

    def _run(self, job: Job, earlier: Thread | None) -> None:
        if earlier is not None:
            earlier.join()
        try:
            job.work(progress=job.report, cancel=job.cancel)
            job.succeeded = True
            if job.then is not None and self._jobs[-1] is job and not job.cancel.is_set():
                self.start(job.then())
        except Cancelled:
            pass
        except InputError as error:
            job.error = str(error)
        except Exception as error:  # The page must hear of it, and the study stay open.
            _LOG.exception("%s failed.", job.title)
            job.error = (
                f"It failed unexpectedly ({type(error).__name__}: {error}). Please report it."
            )
        finally:
            job.succeeded = bool(job.succeeded)
