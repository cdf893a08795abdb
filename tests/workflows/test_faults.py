import os
import socket
import subprocess
import sys
import time
import tracemalloc
from itertools import cycle, islice

import pytest
from commands import contents, fail, read_rows, succeed
from films import film

from endosift import Analyzer, InputError
from endosift.io.atomic import atomic_folder, locked
from endosift.io.tables import write_table
from endosift.pipeline.tasks import Workers

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX resource limits")


def start(*arguments, module="endosift", **options):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options
    )


def wait_for(condition, process):
    deadline = time.monotonic() + 240
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.fixture(scope="module")
def undisturbed(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    succeed("analyze", cohort / "recordings", "-o", folder, "-j", 1)
    return contents(folder)


@pytest.mark.parametrize(("n_done", "jobs"), [(0, 1), (3, 1), (1, 2)])
def test_a_killed_run_leaves_only_whole_results_and_resumes(
    cohort, undisturbed, tmp_path, n_done, jobs
):
    command = ("analyze", cohort / "recordings", "-o", tmp_path, "-j", jobs)
    with start(*command) as process:
        wait_for(
            lambda: (
                len(list(tmp_path.glob("patient*"))) >= n_done
                and any(tmp_path.glob(".*/frames.csv"))
            ),
            process,
        )
        process.kill()
    for folder in tmp_path.glob("patient*"):
        assert contents(folder) == {
            n.split("/")[1]: c for n, c in undisturbed.items() if n.startswith(folder.name)
        }
    succeed(*command)
    assert contents(tmp_path) == undisturbed


@pytest.mark.parametrize("started", [False, True])
def test_workers_end_with_a_parent_that_is_killed(started):
    script = f"""
import os, time
from endosift.pipeline.tasks import Workers
with Workers(jobs=2)._executor(2) as (executor, *_):
    first = executor.submit(time.sleep, 0)
    executor.submit(time.sleep, 600)
    if {started}:
        first.result()
    os._exit(3)
"""
    # The workers share the parent's output, which therefore ends only when all of them have.
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert ended.returncode == 3


def test_what_a_dead_worker_left_is_cleared_when_the_run_ends(tmp_path):
    script = f"""
import os
from endosift.io.atomic import atomic_folder
with atomic_folder({str(tmp_path / "scan")!r}) as folder:
    (folder / "frames.csv").touch()
    os._exit(1)
"""
    with locked(tmp_path):
        subprocess.run([sys.executable, "-c", script])
        assert contents(tmp_path)
    assert not contents(tmp_path)


@posix_only
def test_a_full_disk_harms_no_earlier_result(cohort, tmp_path):
    import resource

    command = ("analyze", cohort / "recordings" / "patient-01.mpeg", "-o", tmp_path)
    succeed(*command)
    before = contents(tmp_path)
    with start(
        *command,
        "--force",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000,) * 2),
    ) as process:
        message = process.stderr.read()
    assert process.returncode == 1
    assert "cannot be written" in message
    assert "Traceback" not in message
    assert contents(tmp_path) == before


def test_a_folder_that_another_run_cleared_away_is_not_published(tmp_path):
    with (
        pytest.raises(InputError, match="cannot be written"),
        atomic_folder(tmp_path / "a") as work,
    ):
        (work / "frames.csv").touch()
        with locked(tmp_path):
            write_table(work / "segments.csv", ["x"], [])
    assert not contents(tmp_path)


def test_a_folder_that_cannot_be_written_is_one_error(cohort, tmp_path):
    (tmp_path / "file").touch()
    assert "cannot be written" in fail(
        "analyze", cohort / "recordings", "-o", tmp_path / "file" / "out"
    )


def test_a_second_run_into_one_folder_is_refused(cohort, tmp_path):
    with locked(tmp_path), start("analyze", cohort / "recordings", "-o", tmp_path) as process:
        assert "another endosift run" in process.stderr.read()
    assert not contents(tmp_path)


def test_a_first_run_says_that_it_compiles(cohort, tissue_model, tmp_path):
    command = ("analyze", cohort / "recordings", "-o", tmp_path / "out", "--no-report", "-j", 1)
    cold = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    with start(*command, "--tissue-model", tissue_model, env=cold) as process:
        assert process.stderr.read().count("Compiling") == 1


def test_a_task_that_kills_its_process_costs_only_itself():
    def task(number):
        return os._exit(1) if number == 2 else number * 10

    results = dict(Workers(jobs=2).run(task, range(5), on_crash=lambda number: "died"))
    assert results == {0: 0, 1: 10, 2: "died", 3: 30, 4: 40}


def test_the_engines_memory_does_not_grow(tissue_model):
    analyzer, frames = Analyzer(tissue_model), cycle(film(50, (128, 128)))

    def held_after(n_frames):
        for frame in islice(frames, n_frames):
            analyzer.push(frame)
        return tracemalloc.get_traced_memory()[0]

    held_after(40)
    tracemalloc.start()
    try:
        early = held_after(100)
        assert held_after(400) - early < 100_000
    finally:
        tracemalloc.stop()


@pytest.mark.extras
def test_a_cluster_that_loses_a_worker_gives_a_local_runs_results(
    cohort, undisturbed, tissue_model, tmp_path
):
    from distributed import Client

    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    address, quiet = (
        f"tcp://127.0.0.1:{port}",
        ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
    )
    daemons = [start("scheduler", "--port", port, *quiet, module="dask")]
    daemons += [
        start("worker", address, "--nthreads", 1, "--no-nanny", *quiet, module="dask")
        for _ in range(2)
    ]
    try:
        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        out = tmp_path / "out"
        with start("analyze", cohort / "recordings", "-o", out, "--scheduler", address) as process:
            wait_for(lambda: any(out.glob("patient*")), process)
            daemons[1].kill()
            assert process.wait(240) == 0
        assert contents(out) == undisturbed
        assert len(read_rows(out / "cohort.csv")) == 6
        succeed(
            "train",
            "tissue",
            cohort / "tissue.csv",
            "-o",
            tmp_path / "model",
            "--atlas",
            "--scheduler",
            address,
        )
        assert (tmp_path / "model").read_bytes() == tissue_model.read_bytes()
    finally:
        for daemon in daemons:
            daemon.kill()
            daemon.communicate()
