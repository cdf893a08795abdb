import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from endosift.errors import InputError
from endosift.io.atomic import atomic_file, atomic_folder, check_file, check_folder, locked

both = pytest.mark.parametrize("atomic", [atomic_file, atomic_folder])

# Dies without any cleaning up, just before the n-th change to the file system.
KILLED_RUN = """
import os, sys
from endosift.io.atomic import atomic_folder
steps = iter(range(int(sys.argv[2])))
def hook(event, arguments):
    if event in ("os.rename", "os.remove", "os.rmdir") and next(steps, None) is None:
        os._exit(9)
sys.addaudithook(hook)
with atomic_folder(sys.argv[1], force=True) as partial:
    for name in ("a", "b"):
        (partial / name).write_text("new")
"""


def fill(partial, text):
    for path in [partial / "a", partial / "b"] if partial.is_dir() else [partial]:
        path.write_text(text)


def publish(atomic, path, text, **options):
    with atomic(path, **options) as partial:
        fill(partial, text)


def content(path):
    files = [path / "a", path / "b"] if path.is_dir() else [path]
    [text] = {file.read_text() for file in files}
    return text


@both
def test_output_appears_only_at_the_end_with_normal_permissions(atomic, tmp_path):
    path = tmp_path / "new" / "out"
    with atomic(path) as partial:
        fill(partial, "one")
        assert not path.exists()
    assert (content(path), list(path.parent.iterdir())) == ("one", [path])
    (Path.mkdir if path.is_dir() else Path.touch)(tmp_path / "usual")
    assert path.stat().st_mode == (tmp_path / "usual").stat().st_mode


@both
def test_replacing_takes_force(atomic, tmp_path):
    path = tmp_path / "out"
    publish(atomic, path, "one")
    with pytest.raises(InputError, match="`force`"):
        publish(atomic, path, "two")
    assert content(path) == "one"
    publish(atomic, path, "two", force=True)
    assert (content(path), list(tmp_path.iterdir())) == ("two", [path])


@both
@pytest.mark.parametrize(
    ("failure", "raised"),
    [
        (OSError(errno.ENOSPC, "No space left"), InputError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_failure_harms_no_earlier_result(atomic, failure, raised, tmp_path):
    path = tmp_path / "out"
    publish(atomic, path, "one")
    with pytest.raises(raised), atomic(path, force=True) as partial:
        fill(partial, "two")
        raise failure
    assert (content(path), list(tmp_path.iterdir())) == ("one", [path])


@both
def test_of_two_runs_the_first_to_finish_wins(atomic, tmp_path):
    path = tmp_path / "out"
    with pytest.raises(InputError, match="already exists"), atomic(path) as slow:
        fill(slow, "slow")
        publish(atomic, path, "fast")
    assert (content(path), list(tmp_path.iterdir())) == ("fast", [path])


@both
def test_a_place_that_cannot_be_written(atomic, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be written"):
        publish(atomic, tmp_path / "file" / "out", "one")


@both
def test_a_read_only_folder(atomic, tmp_path):
    publish(atomic, tmp_path / "out", "one")
    tmp_path.chmod(0o555)
    try:
        if os.access(tmp_path, os.W_OK):
            pytest.skip("this user may write anywhere")
        with pytest.raises(InputError, match="cannot be written"):
            publish(atomic, tmp_path / "out", "two", force=True)
    finally:
        tmp_path.chmod(0o755)
    assert content(tmp_path / "out") == "one"


@pytest.mark.parametrize("check", [check_file, check_folder])
def test_a_read_only_drive_is_found_before_the_work(check, tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    check(tmp_path / "new" / "out")
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(os, "open", refuse)
    with pytest.raises(InputError, match="Read-only"):
        check(tmp_path / "new" / "out")


def test_a_file_system_without_links(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    publish(atomic_file, tmp_path / "out", "one")
    assert content(tmp_path / "out") == "one"


def test_force_never_deletes_the_users_files(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / ".DS_Store").touch()
    publish(atomic_folder, tmp_path / "out", "one")
    (tmp_path / "out" / "notes.txt").write_text("mine")
    for folder in (tmp_path / "out", tmp_path):
        with pytest.raises(InputError, match="did not write"):
            publish(atomic_folder, folder, "two", force=True)
    assert (tmp_path / "out" / "notes.txt").read_text() == "mine"


def test_a_kill_at_any_step_leaves_the_old_result_or_the_new(tmp_path):
    path, seen = tmp_path / "out", []
    for step in (0, 1, 2, 4):
        publish(atomic_folder, path, "old", force=True)
        run = subprocess.run([sys.executable, "-c", KILLED_RUN, path, str(step)], check=False)
        assert run.returncode == 9
        assert not path.exists() or content(path) in ("old", "new")
        with locked(tmp_path):
            seen.append(content(path))
        assert {child.name for child in tmp_path.iterdir()} <= {"out", ".endosift-lock"}
    assert seen == ["old", "old", "new", "new"]


def test_a_worker_leaves_alone_a_folder_that_another_is_replacing(tmp_path, monkeypatch):
    def rename_then_publish_a_sibling(source, target):
        monkeypatch.undo()
        source.rename(target)
        publish(atomic_folder, tmp_path / "sibling", "other")

    publish(atomic_folder, tmp_path / "out", "old")
    monkeypatch.setattr(Path, "rename", rename_then_publish_a_sibling)
    publish(atomic_folder, tmp_path / "out", "new", force=True)
    assert (content(tmp_path / "out"), content(tmp_path / "sibling")) == ("new", "other")


def test_a_second_run_into_one_folder_is_refused(tmp_path):
    with (
        locked(tmp_path / "out"),
        pytest.raises(InputError, match="another endosift run"),
        locked(tmp_path / "out"),
    ):
        pass
    with locked(tmp_path / "out") as folder:
        assert folder.is_dir()
