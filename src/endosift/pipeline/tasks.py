"""Long jobs: their progress and cancellation, and running their tasks side by side."""

import json
import os
import shutil
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing import Pipe
from pathlib import Path
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, NamedTuple, Self, TypeVar

from endosift._settings import Checked, Count
from endosift.errors import Cancelled, InputError, MissingExtraError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_CLUSTER_SECONDS = 15.0
_POLL_SECONDS = 0.1
_MOST_THREADS = 16


#: Called with the name of a step, the count done, and the total if it is known.
Progress = Callable[[str, int, int | None], None]


def silent(step: str, done: int, total: int | None) -> None:
    """Report nothing."""


def monitor(progress: Progress | None, cancel: threading.Event | None) -> Progress:
    """Join a caller's two hooks into one callback, which raises `Cancelled` once `cancel` is set.

    A job then stops wherever it reports progress, and needs no checks of its own.
    """

    def report(step: str, done: int, total: int | None) -> None:
        if progress is not None:
            progress(step, done, total)
        if cancel is not None and cancel.is_set():
            raise Cancelled

    return silent if progress is None and cancel is None else report


class _Pool(NamedTuple):
    """An executor, its error for a dead worker, and a call that raises if it can do no more."""

    executor: Executor
    crash: type[Exception]
    check: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Workers(Checked):
    """Where tasks run: in `jobs` processes (by default one a core), or at a Dask `scheduler`."""

    jobs: Count | None = None
    scheduler: str | None = None

    def run(
        self,
        task: Callable[[_Item], _Result],
        items: Sequence[_Item],
        on_crash: Callable[[_Item], _Result] | None = None,
        on_wait: Callable[[], None] = lambda: None,
    ) -> Generator[tuple[int, _Result]]:
        """Yield each item's position and result as it finishes.

        An item that kills its process, also when run alone, gets the result of `on_crash`.
        `on_wait` is called often while other processes work; if it raises, they are stopped.
        """
        if self.runs_here(len(items)):
            with self._thread_limit():
                yield from enumerate(map(task, items))
            return
        left = dict(enumerate(items))
        yield from self._attempt(task, left, on_wait)
        for position, item in left.items():
            alone = {position: item}
            yield from self._attempt(task, alone, on_wait)
            if alone and on_crash is None:
                raise InputError(
                    "a worker process died, perhaps for lack of memory. Set `jobs` to 1."
                )
            if alone and on_crash is not None:
                yield position, on_crash(item)

    def run_with_progress(
        self,
        task: Callable[[_Item, Progress], _Result],
        items: Sequence[_Item],
        progress: Progress,
        folder: Path,
        on_crash: Callable[[_Item], _Result] | None = None,
    ) -> Iterator[tuple[int, _Result]]:
        """As `run`, for tasks that report their own steps, and stop at once if `progress` raises.

        The count of items is the step "Recordings". Other processes report through files in
        `folder`, the output folder, which even a cluster's workers share.
        """
        n_done = 0

        def count() -> None:
            progress("Recordings", n_done, len(items))

        with ExitStack() as stack:
            if self.runs_here(len(items)):
                results = self.run(lambda item: task(item, progress), items)
            else:
                relay = stack.enter_context(_Relay(folder.absolute() / ".endosift-progress"))
                on_wait = partial(relay.forward, progress, count)
                results = self.run(partial(relay.run, task), items, on_crash, on_wait)
            stack.callback(results.close)
            count()
            for result in results:
                n_done += 1
                yield result
                count()

    def runs_here(self, n_items: int) -> bool:
        """Whether so many tasks would run in this process."""
        return self.scheduler is None and (n_items <= 1 or self._n_jobs() == 1)

    def threads_for(self, n_items: int) -> int:
        """The cores that each of so many tasks may use, without all together exceeding `jobs`."""
        # A container's quota is worth joblib's slow import for processes, but not for threads.
        cores = 1 if self.scheduler else self.jobs or os.cpu_count() or 1
        return min(max(1, cores // max(1, n_items)), _MOST_THREADS)

    def _attempt(
        self, task: Callable[[_Item], _Result], left: dict[int, _Item], on_wait: Callable[[], None]
    ) -> Iterator[tuple[int, _Result]]:
        """Run the items, removing from `left` those that finish."""
        with self._executor(len(left)) as (executor, crash, check):
            futures = {executor.submit(_on_one_thread, task, left[n]): n for n in left}
            for future in _as_completed(list(futures), on_wait, check):
                position = futures.pop(future)
                if not isinstance(future.exception(), crash):
                    del left[position]
                    yield position, future.result()

    @contextmanager
    def _executor(self, n_items: int) -> Iterator[_Pool]:
        if self.scheduler is not None:
            with _cluster(self.scheduler) as connection:
                yield connection
            return
        from joblib.externals.loky import get_reusable_executor

        # The pool renews a worker whose memory has grown, as loading a network makes it do.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        executor = get_reusable_executor(
            min(self._n_jobs(), n_items),
            env=_ONE_THREAD,
            timeout=60,
            initializer=_follow_parent,
            initargs=_lifeline()[:1],
        )
        try:
            yield _Pool(executor, BrokenExecutor)
        except BaseException:
            executor.shutdown(kill_workers=True)
            raise

    def _n_jobs(self) -> int:
        if self.jobs is not None:
            return self.jobs
        from joblib import cpu_count

        return int(cpu_count())

    @contextmanager
    def _thread_limit(self) -> Iterator[None]:
        if self.jobs == 1:
            with _one_thread():
                yield
        else:
            yield


@dataclass(frozen=True)
class _Relay:
    """Carries progress from workers, a small file for each task. Without its folder, they stop."""

    folder: Path

    def __enter__(self) -> Self:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        return self

    def __exit__(self, *exception: object) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def run(self, task: Callable[[_Item, Progress], _Result], item: _Item) -> _Result:
        note, due = self.folder / os.urandom(8).hex(), 0.0

        def report(step: str, done: int, total: int | None) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + _POLL_SECONDS
                if not self.folder.exists():
                    raise Cancelled
                with suppress(OSError):
                    note.write_text(json.dumps([step, done, total]), "ascii")

        try:
            return task(item, report)
        finally:
            with suppress(OSError):
                note.unlink()

    def forward(self, progress: Progress, then: Callable[[], None]) -> None:
        for note in self.folder.iterdir():
            try:
                step, done, total = json.loads(note.read_bytes())
            except (OSError, ValueError):  # It is being written, or its task has just ended.
                continue
            progress(step, done, total)
        then()


def _as_completed(
    futures: Sequence[Future[_Result]], on_wait: Callable[[], None], check: Callable[[], None]
) -> Iterator[Future[_Result]]:
    finished: SimpleQueue[Future[_Result]] = SimpleQueue()
    for future in futures:
        future.add_done_callback(finished.put)
    n_left = len(futures)
    while n_left:
        try:
            future = finished.get(timeout=_POLL_SECONDS)
        except Empty:
            on_wait()
            check()
        else:
            if future.cancelled():
                check()
            n_left -= 1
            yield future


@contextmanager
def _cluster(address: str) -> Iterator[_Pool]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise MissingExtraError("cluster") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"{address}: no Dask scheduler answers there.") from None
    with client:
        yield _Pool(client.get_executor(pure=False), KilledWorker, _ClusterCheck(client, address))


class _ClusterCheck:
    """Raises if a scheduler has gone or has long had no worker, for which Dask waits for ever."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._last_worker = monotonic()

    def __call__(self) -> None:
        try:
            if self._client.status != "running":
                raise ConnectionError
            if monotonic() - self._last_worker < _CLUSTER_SECONDS / 10:
                return
            if self._client.sync(self._client.scheduler.ncores, callback_timeout=_CLUSTER_SECONDS):
                self._last_worker = monotonic()
        except OSError:
            raise InputError(
                f"{self._address}: the Dask scheduler stopped answering. Start it, and run again."
            ) from None
        if monotonic() - self._last_worker > _CLUSTER_SECONDS:
            raise InputError(
                f"{self._address}: the Dask scheduler has had no worker for {_CLUSTER_SECONDS:g} "
                "seconds. Start workers with `dask worker`, and run again."
            )


@contextmanager
def _one_thread() -> Iterator[None]:
    import cv2
    from threadpoolctl import threadpool_limits

    n_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(n_threads)


@cache
def _lifeline() -> tuple[Any, Any]:
    """A pipe whose writing end only this process holds, so that it closes when the process ends."""
    return Pipe(duplex=False)


def _follow_parent(lifeline: Any) -> None:
    """End this worker with its parent, even one that was killed before the worker had started."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _on_one_thread(task: Callable[[_Item], _Result], item: _Item) -> _Result:
    with _one_thread():
        return task(item)
