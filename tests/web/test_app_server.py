import io
import time
import zipfile
from threading import Event

import pytest
from commands import fail, read_rows
from serving import request
from studies import app_process, ask, copy_of, running_app

from endosift.errors import Cancelled, InputError
from endosift.web.jobs import Job, Jobs


@pytest.fixture
def address(cohort, tmp_path):
    copy_of(cohort, tmp_path / "study", 1)
    with running_app(tmp_path / "study") as address:
        yield address


def label_change(address, name, label):
    key = ask(address, "recordings/list")["recordings"][0]["key"]
    return {"id": name, "kind": "labels", "recording": key, "edit": {"runs": [[0, 1, label]]}}


def until(test):
    while not test():
        time.sleep(0.02)


def test_no_file_from_outside_the_study_is_served(address, tmp_path):
    (tmp_path / "secret.csv").write_text("recording,patient\npatient-01,outside")
    (tmp_path / "study" / "linked.csv").symlink_to(tmp_path / "secret.csv")
    folder = tmp_path / "study" / "endosift-study" / "exports" / "validation"
    folder.mkdir(parents=True)
    (folder / "report.html").write_text("inside")
    (folder / "link.html").symlink_to(tmp_path / "secret.csv")
    (folder.parent / "tables").symlink_to(tmp_path)
    status, headers, body = request(address, "validation/report.html")
    assert (status, body) == (200, b"inside")
    assert "sandbox" in headers["Content-Security-Policy"]
    ways = (
        "link.html",
        "../../../../secret.csv",
        "%2e%2e/" * 4 + "secret.csv",
        f"{tmp_path}/secret.csv",
        "%00",
        "figures",
        "",
    )
    for path in (*(f"validation/{way}" for way in ways), "download/tables", "download/model"):
        assert request(address, path)[0] == 400
    for name in ("../secret.csv", "linked.csv"):
        assert request(address, f"spreadsheet?name={name}", b"")[0] == 400
    archive = zipfile.ZipFile(io.BytesIO(request(address, "download/validation")[2]))
    assert archive.namelist() == ["validation/report.html"]


def test_another_site_changes_nothing(address, tmp_path):
    changes = {"changes": [label_change(address, "a", "noise")]}
    assert request(address, "changes", changes, Origin="https://other.example")[0] == 403
    assert request(address, "changes")[0] == 405
    assert not (tmp_path / "study" / "endosift-study" / "labels.csv").exists()


def test_a_change_is_saved_once_and_waits_while_its_table_cannot_be_written(address, tmp_path):
    first, second = label_change(address, "a", "noise"), label_change(address, "b", "motion")
    table = tmp_path / "study" / "endosift-study" / "labels.csv"
    table.mkdir(parents=True)
    assert request(address, "changes", {"changes": [first]})[0] == 503
    table.rmdir()
    senseless = label_change(address, "c", "x" * 999)
    assert len(ask(address, "changes", {"changes": [first, senseless, second]})["refusals"]) == 1
    ask(address, "changes", {"changes": [first]})
    assert [row["label"] for row in read_rows(table)] == ["motion"]


@pytest.mark.parametrize("body", [b"{", b"[]", {"changes": 1}])
def test_a_request_that_makes_no_sense_is_refused(address, body):
    status, _, message = request(address, "changes", body)
    assert status == 400
    assert b"not understood" in message


def test_an_analysis_gives_way_to_another_job_and_nothing_else_does():
    def endless(*, progress, cancel):
        progress("Recordings", 1, 4)
        progress("clip", 9, 10)
        cancel.wait()
        raise Cancelled

    def failing(*, progress, cancel):
        may_fail.wait()
        raise InputError("Too few patients.")

    jobs, may_fail = Jobs(), Event()
    jobs.start(Job("Analysing", endless, resumable=True))
    until(lambda: jobs.status()["job"]["share"])
    assert jobs.status()["job"]["step"] == "1 of 4 recordings"
    jobs.start(Job("Training", failing))
    with pytest.raises(InputError, match="Training is under way"):
        jobs.start(Job("Analysing", endless))
    may_fail.set()
    until(lambda: not jobs.running)
    assert jobs.status()["job"]["error"] == "Too few patients."
    jobs.cancel()
    assert jobs.status() == {"job": None, "ended": {0: False, 1: False}}


def test_the_command_prints_its_address_and_ends_when_the_page_quits(tmp_path):
    assert "is not a folder" in fail("app", tmp_path / "absent", "--no-browser")
    with app_process(tmp_path) as (process, address):
        assert request(address, "/")[0] == 403
        assert b"Try the demo study" in request(address, "start")[2]
        ask(address, "quit", {})
        assert process.wait() == 0
    assert not any(tmp_path.iterdir())
