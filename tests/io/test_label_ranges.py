"""Which frames a row labels, however its table says so."""

import datetime

import pandas
import pytest
import tifffile
from PIL import Image
from sample_files import pictures, write_folder, write_npy, write_xlsx

from endosift.errors import InputError
from endosift.io.labels import read_labels
from endosift.io.readers import open_recording
from endosift.training.annotations import Annotations


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Clips of 80 s at 10 frames a second, one without a rate, and two stills."""
    folder = tmp_path_factory.mktemp("study")
    for name in "abc":
        about = {"axes": "TYX", "finterval": 0.1}
        tifffile.imwrite(folder / f"{name}.tif", pictures(800, (6, 6)), imagej=True, metadata=about)
    write_npy(folder / "untimed.npy", pictures(30))
    write_folder(folder / "stills", pictures(2))
    return folder


@pytest.fixture
def read(study):
    def read(headings, *rows, **options):
        """A row is of a.tif and motion, unless it begins with a path of its own."""
        lines = [
            row if row.split(",")[0].endswith(SUFFIXES) else f"a.tif,motion,{row}" for row in rows
        ]
        (study / "labels.csv").write_text("\n".join([f"path,label,{headings}", *lines]), "utf-8")
        return read_labels(study / "labels.csv", **options)

    return read


SUFFIXES = (".tif", ".npy", ".png", ".gif")


def spans(rows):
    return [(row.first_frame, row.last_frame) for row in rows]


@pytest.mark.parametrize(
    ("headings", "cells", "expected"),
    [
        *(
            (headings, "10,20", [(10, 20)])
            for headings in (
                *("start,end", "from,to", "frame_start,frame_end", "Start Frame,Stop Frame"),
                *("begin,finish", "fromFrame,toFrame", "First,Last", "start_idx,end_idx"),
                "Start (frame no.),End (frame no.)",
            )
        ),
        ("end,start", "20,10", [(10, 20)]),
        ("start,end", "10,", [(10, None)]),
        ("start,end", "10,END", [(10, None)]),
        ("frame_number", "12", [(12, 12)]),
        ("Frame #", "12", [(12, 12)]),
        *(("frames", cell, [(10, 20)]) for cell in ("10-20", "10 \u2013 20", "10 to 20", "10..20")),
        ("frame", "10-20", [(10, 20)]),
        ("frame range", "10-", [(10, None)]),
        ("frames", '"10-20,30; 40-41"', [(10, 20), (30, 30), (40, 41)]),
        ("first_frame,last_frame,start,end", "1,2,10,20", [(1, 2)]),
        ("first_frame,last_frame,start_time,end_time", "1,2,10,20", [(1, 2)]),
        ("first_frame,last_frame,start_time,end_time", ",,1,2", [(10, 20)]),
        ("start_time,end_time", "1,2", [(10, 20)]),
        ("Start (s),End (s)", '"1,5",2.05', [(15, 20)]),
        ("start_ms,end_ms", '1e+03,"2,000.5"', [(10, 20)]),
        ("start_ms,stop_ms", "1000,2000", [(10, 20)]),
        ("From [min],To [min]", "0.5,1", [(300, 600)]),
        ("start,end", "1:05.5,1:10", [(655, 700)]),
        ("start,end", "0,0:01:10", [(0, 700)]),
        ("Start (mm:ss),End (mm:ss)", "01:05,01:10", [(650, 700)]),
        ("start,end", "5 s,1m5s", [(50, 650)]),
        ("time", "1:05.55", [(655, 655)]),
        ("range", "1-2 s", [(10, 20)]),
        ("start_time,end_time", "79,80.4", [(790, 799)]),
    ],
)
def test_ranges(headings, cells, expected, read):
    assert spans(read(headings, cells)) == expected


def test_where_two_times_meet_the_later_range_has_the_frame(read):
    assert spans(read("start_time,end_time", "0,1", "a.tif,noise,1,2")) == [(0, 9), (10, 20)]


def test_times_are_each_frames_own(study, read):
    first, *rest = map(Image.fromarray, pictures(4))
    first.save(study / "uneven.gif", save_all=True, append_images=rest, duration=[100, 900, 50, 50])
    assert spans(read("start_time,end_time", "uneven.gif,a,0.5,1.02")) == [(2, 2)]


def test_times_need_a_rate(read):
    table = ("start_time,end_time", "untimed.npy,a,1,2")
    with pytest.raises(InputError, match="set `fps`"):
        read(*table)
    assert spans(read(*table, opener=lambda path: open_recording(path, fps=12))) == [(12, 24)]


def test_times_as_spreadsheets_and_pandas_hold_them(study):
    cells = [str(study / "a.tif"), "a", datetime.time(0, 1, 5, 500_000), datetime.timedelta(0, 70)]
    header = ["path", "label", "start", "end"]
    assert spans(read_labels(write_xlsx(study / "a.xlsx", [header, cells]))) == [(655, 700)]
    assert spans(read_labels(pandas.DataFrame([cells], columns=header))) == [(655, 700)]


@pytest.mark.parametrize(
    ("headings", "rows", "cause"),
    [
        ("von,bis", ["10,20"], "column 'von' with 'bis' is not understood"),
        ("t0,t1", ["10,20", "b.tif,a,3,8"], "'t0' with 't1'"),
        (",", ["10,20"], "column 3 with 4"),
        ("bild", ["10", "12"], "'bild' is not understood"),
        ("index", ["10", "12"], "'index' is not understood"),
        ("mark", ["10", "b.tif,a,20", "c.tif,a,35"], "'mark' is not understood"),
        ("keyframe", ["30", "b.tif,a,20"], "'keyframe'"),
        ("segment", ["30-40", "b.tif,a,10-20"], "'segment'"),
        ("when", ["0:30", "b.tif,a,0:10"], "'when'"),
        ("lesion_start,lesion_end", ["10,20"], "'lesion_start' with"),
        ("biopsy_frame", ["10"], "'biopsy_frame'"),
        *(("where", [x], "'where'") for x in ('"10-20, 30-40"', "f10-f20", '"[10, 20]"')),
        ("Frames of interest", ["from 10 until 20"], "'Frames of interest'"),
        ("Start (mm:ss),End (mm:ss)", ["1.05,1.10"], "'1.05' is not a time"),
        ("exclude", ["yes", "b.tif,a,"], "seems to choose rows"),
        ("start,duration", ["10,5"], "'duration'"),
        ("first_frame,last_frame,in,out", [",,10,20"], "'in' with 'out'"),
        ("frames", ["260"], "a count of frames"),
        ("frames", ["Oct-20"], "'oct' is not a whole number"),
        ("start,end", ["1.5,2.5"], "times go under start_time"),
        ("start,end", ["10,1:05"], "'10' is not a time"),
        ("start,from,end", ["1,2,3"], "two columns"),
        ("start_time,end_time", ["2,1"], "is before"),
        ("start_time,end_time", ["0:00,01:05:00"], "lasts 80 s; a spreadsheet takes"),
        ("start,end", ["10,800"], "frames 0 to 799"),
        ("start_time,end_time", ["0,2", "a.tif,noise,1,3"], "conflicts"),
        ("patinet", ["p1"], "may mean 'patient'"),
        ("pixel_size_nm", ["500"], "may mean 'pixel_size'"),
    ],
)
def test_what_could_change_the_frames_stops_the_run(headings, rows, cause, read):
    with pytest.raises(InputError, match=cause):
        read(headings, *rows)


@pytest.mark.parametrize(
    ("headings", "rows"),
    [
        ("notes", ["see frame 12", "b.tif,a,"]),
        ("age,BMI,year", ["58,22.5,2021", "b.tif,a,63,27,2022"]),
        ("n_frames,duration", ["800,80", "b.tif,a,800,80"]),
        ("id", ["1", "b.tif,a,2"]),
        ("accession", ["104233", "b.tif,a,104240"]),
        ("slide", ["1", "b.tif,a,2", "c.tif,a,3"]),
        ("from,first,last", ["Leeds,Ann,Lee"]),
        ("start_date,recorded", ["2020-01-01,1.2.2021 14:32"]),
        ("note_start", ["10"]),
        ("frame_number,x1,x2", ["stills/frame0.png,a,10,1,2", "stills/frame1.png,a,20,3,4"]),
    ],
)
def test_harmless_columns_are_only_named(headings, rows, read):
    found = read(headings, *rows)
    assert spans(found) == [(None, None)] * len(rows)
    [warning] = found.warnings
    assert all(repr(heading) in warning for heading in headings.split(","))


def test_ranges_win_over_the_label_of_their_whole_recording(read):
    annotations = Annotations(read("start,end", "a.tif,tumour,,", "3,4"))
    labels = [annotations.at(frames)[0].label for frames in ([0, 1], [2, 3], [4], [5])]
    assert labels == ["tumour", "motion", "motion", "tumour"]
