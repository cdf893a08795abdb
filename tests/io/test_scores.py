import numpy as np
import pandas as pd
import pytest
from films import film
from sample_files import write_folder, write_mkt

from endosift.errors import InputError
from endosift.io.labels import read_labels
from endosift.io.readers import open_recording
from endosift.io.scores import read_scores

CLASSES = ("high grade", "normal")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A film, a folder of images and a still, with their labels."""
    folder = tmp_path_factory.mktemp("scores").resolve()
    write_mkt(folder / "film.mkt", film(4))
    for name in ("images", "stills"):
        write_folder(folder / name, film(3))
    still = min((folder / "stills").iterdir()).rename(folder / "stills" / "one.png")
    (folder / "labels.csv").write_text(
        f"path,label\nfilm.mkt,normal\nimages,normal\nstills/{still.name},high grade\n"
    )
    return folder


@pytest.fixture
def read(study, tmp_path):
    """Read a table that lies in another folder than the labels."""

    def read(content, encoding="utf-8"):
        if isinstance(content, str):
            (tmp_path / "net.csv").write_text(content, encoding=encoding)
            content = tmp_path / "net.csv"
        return read_scores(content, CLASSES, read_labels(study / "labels.csv"), open_recording)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "path,frame,p_high grade,p_normal\nfilm.mkt,2,0.8,0.2",
        "My network\n\nFile name;Frame no.;P_Normal;p_High_Grade\n.\\FILM.MKT;2,0;0,2;0,8\n;;;",
        ",path,frame,label,prob_high-grade\n0,film.mkt,2.0,normal,8e-1",
        "path\tframe\tp(normal)\tp(high grade)\nfilm.mkt\t2\t20%\t80%",
        "path,frame,p_high grade,p_normal\nfilm.mkt,2,80,20\nfilm.mkt,2,80,20\nfilm.mkt,3,,",
        "path,first_frame,last_frame,p_normal\nfilm.mkt,1,2,0.2\npath,first_frame,last_frame,p_normal",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_untidy_tables_give_the_tidy_result(read, study, text, encoding):
    table = read(text, encoding)
    _, predicted, probabilities = table.at(study / "film.mkt", 2)
    assert (predicted, table.warnings) == (0, [])
    assert probabilities == pytest.approx([0.8, 0.2])
    assert table.at(study / "film.mkt", 3) is None


def test_a_row_finds_its_film_image_or_still(read, study):
    second = sorted((study / "images").iterdir())[1].name
    rows = [(study / "film.mkt", None), (f"images/{second}", None), ("stills/one.png", 57)]
    table = read(pd.DataFrame(rows, columns=["path", "frame"]).assign(tissue="Normal"))
    assert table.at(study / "film.mkt", 3).predicted == 1
    assert [bool(table.at(study / "images", n)) for n in range(3)] == [False, True, False]
    assert np.isnan(table.at(study / "stills" / "one.png", 0).probabilities).all()


def test_a_named_class_stands_though_another_is_likelier(read, study):
    table = read("path,p_normal,predicted\nfilm.mkt,0.7,high grade")
    assert table.at(study / "film.mkt", 0).predicted == 0


def test_what_is_not_used_or_is_changed_is_named(read):
    table = read("path,p_high grade,p_normal,epoch\nfilm.mkt,0.9,0.6,3\nother.mkt,1,0,3")
    assert [word in " ".join(table.warnings) for word in ("epoch", "other.mkt", "sum")] == [
        True
    ] * 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\nfilm.mkt,normal", "p_CLASS"),
        ("path,p_tumour,p_normal\nfilm.mkt,1,0", "'tumour' is not one of the classes"),
        ("path,tissue\nfilm.mkt,1", "row 2: '1' is not one of the classes"),
        ("path,p_normal\nfilm.mkt,-2.5", "row 2: '-2.5' is not a probability"),
        ("path,p_normal\nfilm.mkt,2.5", "row 2: needs probabilities from 0 to 1"),
        ("path,p_normal,p_high grade\nfilm.mkt,0.5,#N/A", "row 2: .* not a probability"),
        ("path,p_normal\nfilm.mkt,0.1\nfilm.mkt,0.2", "row 3: .* a film needs `frame`"),
        ("path,frame,p_normal\nfilm.mkt,4,0.1", "row 2: film.mkt has frames 0 to 3"),
        ("path,frame,p_normal\nfilm.mkt,0-99999999999,0.1", "has frames 0 to 3"),
        ("path,time,p_normal\nfilm.mkt,0.25,0.1", "need a column 'frame'"),
        ("path,p_normal\nfilm.mkt,0,25", "more cells than the header"),
        ("path,p_normal\nelsewhere/film.mkt,0.1", "no answer for any labelled recording"),
        ("path,p_normal\n", "no answer for any labelled recording"),
    ],
)
def test_a_table_that_cannot_be_used_names_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
