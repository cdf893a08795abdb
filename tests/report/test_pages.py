import re

import cv2
import numpy as np
import pytest
from reports import report_of, scripted, summary_of, textured_view

from endosift.report import recording
from endosift.report.index import IndexEntry, write_index
from endosift.report.palette import QUALITY_COLOURS, bgr
from endosift.report.strips import HEIGHT, WIDTH, strip

HOSTILE = "</script><script>alert(1)</script>"


def test_a_report_stands_alone_and_says_what_it_is_for(tmp_path):
    html = report_of(tmp_path, scripted("iinm", ["a", "b"]), ["a", "b"]).read_text("utf-8")
    assert "For research; not a medical device" in html
    addresses = re.findall(r'(?:src|href)="([^"]*)"', html)
    assert addresses
    assert all(address.startswith("data:") for address in addresses)


def test_names_cannot_become_markup(tmp_path):
    results = scripted("ii", [HOSTILE])
    results[0].file = HOSTILE
    names = dict.fromkeys(("name", "source", "label_path", "scale"), HOSTILE)
    path = report_of(tmp_path, results, [HOSTILE], warnings=[HOSTILE], **names)
    assert "<script>alert" not in path.read_text("utf-8")
    entries = [
        IndexEntry(HOSTILE, None, summary_of(results, [HOSTILE], warnings=[HOSTILE]), [], True),
        IndexEntry("broken", HOSTILE, None, [], False),
    ]
    write_index(tmp_path / "index.html", entries)
    assert "<script>alert" not in (tmp_path / "index.html").read_text("utf-8")


def test_a_name_that_is_not_unicode_still_gets_its_page(tmp_path):
    path = report_of(tmp_path, scripted("i"), source="clip\udcff.tif")
    assert "clip?.tif" in path.read_text("utf-8")


def test_pictures_give_way_so_that_a_long_recording_fits_the_page(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "PAGE_LIMIT", 1_000_000)
    path = report_of(tmp_path, scripted("iiim" * 1500), view=textured_view(96))
    assert 600_000 < path.stat().st_size <= 1_000_000


@pytest.mark.parametrize("script", ["", "nnn"])
def test_a_recording_with_nothing_to_show_still_gets_a_report(tmp_path, script):
    assert "No frame is informative" in report_of(tmp_path, scripted(script)).read_text("utf-8")


def shares_of_strip(segments):
    image = cv2.imdecode(np.frombuffer(strip(segments, "quality", QUALITY_COLOURS), np.uint8), 1)
    assert image.shape == (HEIGHT, WIDTH, 3)
    return (image == bgr(QUALITY_COLOURS["motion"])).all(axis=2).mean(axis=0)


def test_a_strip_puts_each_segment_in_its_place():
    ends = {"informative": "24", "motion": "49", "noise": "99"}
    shares = shares_of_strip([{"quality": q, "last_frame": end} for q, end in ends.items()])
    assert np.flatnonzero(shares).tolist() == list(range(WIDTH // 4, WIDTH // 2))


def test_a_strip_shows_the_share_of_segments_narrower_than_a_pixel():
    qualities = ["informative", "informative", "informative", "motion"] * WIDTH * 5
    segments = [{"quality": q, "last_frame": n} for n, q in enumerate(qualities)]
    assert (shares_of_strip(segments) == 0.25).all()
