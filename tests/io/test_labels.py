from dataclasses import replace

import pandas
import pytest
from sample_files import pictures, write_folder, write_npy, write_video, write_xlsx

from endosift.errors import InputError
from endosift.io.labels import LabelRow, read_labels
from endosift.io.tables import write_table

CLEAN = """path,label,patient,first_frame,last_frame,pixel_size
clips/a.npy,squamous,7,0,2,0.5
clips/a.npy,métaplasie,7,3,4,0.5
stills,squamous,p01,,,
"""
CELLS = [
    ["Path", "Label", "Patient", "First frame", "Last frame", "Pixel size (µm)"],
    ["clips\\a.npy", "Squamous ", 7.0, 0, 2, 0.5],
    ["clips\\a.npy", "Métaplasie", "007", 3.0, "4", 0.5],
    ["stills", "squamous", "P01 "],
]


@pytest.fixture
def table(tmp_path):
    (tmp_path / "clips").mkdir()
    write_npy(tmp_path / "clips/a.npy", pictures(5))
    write_folder(tmp_path / "stills", pictures(3))

    def write(text, encoding="utf-8", name="labels.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def plain(*tables):
    return [replace(row, origin="") for row in read_labels(*tables)]


def test_the_clean_table(table, tmp_path):
    clip = tmp_path / "clips/a.npy"
    assert read_labels(table(CLEAN)) == [
        LabelRow(clip, "squamous", "7", 0, 2, pixel_size=0.5, origin="labels.csv row 2"),
        LabelRow(clip, "métaplasie", "7", 3, 4, pixel_size=0.5, origin="labels.csv row 3"),
        LabelRow(tmp_path / "stills", "squamous", "p01", origin="labels.csv row 4"),
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding, table):
    assert plain(table(CLEAN, encoding)) == plain(table(CLEAN))


@pytest.mark.parametrize("name", ["Ж", "录像", "é", "µ€"])
def test_one_rare_character_is_enough_for_utf_8(name, table):
    assert (
        read_labels(table(f"path,label\r\n{name}.mkt,a\r\n"), check_files=False)[0].path.stem
        == name
    )


VARIANTS = {
    "semicolons": CLEAN.replace(",", ";").replace("0.5", "0,5"),
    "tabs": CLEAN.replace(",", "\t"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": 'The "Barrett" study; labels, final\n\n' + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").replace("/", "\\"),
    "old mac": CLEAN.replace("\n", "\r"),
    "case": CLEAN.upper(),
    "spaces": CLEAN.replace(",", " , ").replace("p01", "p01\N{NO-BREAK SPACE}"),
    "empty rows and columns": "".join(f",{line},,\n,,,\n" for line in CLEAN.splitlines()),
    "floats": CLEAN.replace(",7,3,4", ",7.0,3.0,4.00"),
    "twice": CLEAN * 2,
    "left out": CLEAN + "gone.npy,Unsure\ngone.npy,\nchecked by AB\n",
    "blanks": CLEAN.replace("p01,,,", "p01,NA,-,n/a"),
    "full stop": CLEAN.replace("squamous", "squamous.", 1),
    "patient once": CLEAN.replace("métaplasie,7", "métaplasie,"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_tables_as_people_save_them(name, table):
    assert plain(table(VARIANTS[name])) == plain(table(CLEAN))


def test_workbooks(table, tmp_path):
    expected, path = plain(table(CLEAN)), tmp_path / "a.xlsx"
    assert plain(write_xlsx(path, [["Notes"]], [["A title"], [], *CELLS])) == expected
    assert read_labels(path)[0].origin == "a.xlsx row 4"
    assert plain(write_xlsx(path, CELLS[:2], [CELLS[0], *CELLS[2:]])) == expected
    merged = [["path", "label", "patient"], ["stills", "a", "p"], ["clips/a.npy", "b"]]
    assert [row.patient for row in plain(write_xlsx(path, merged, merge="C2:C3"))] == ["p", "p"]


def test_a_patient_has_one_spelling_across_tables(table, tmp_path):
    first = table("path,label,patient\nstills,low grade,P 01", name="one.csv")
    second = table(f"path,label,patient\n{tmp_path}/clips/a.npy,LowGrade,p01 ", name="two.csv")
    assert {(row.label, row.patient) for row in plain(first, second)} == {("low grade", "p 01")}


def test_folders_as_a_table(tmp_path):
    write_folder(tmp_path / "Normal/P1", pictures(2))
    write_folder(tmp_path / "tumour", pictures(1))
    write_folder(tmp_path / "unsure/p1", pictures(1))
    (tmp_path / "Normal/P1/Thumbs.db").write_text("x")
    assert [(row.label, row.patient, row.path.name) for row in read_labels(tmp_path)] == [
        ("normal", "p1", "frame0.png"),
        ("normal", "p1", "frame1.png"),
        ("tumour", None, "frame0.png"),
    ]


def test_all_problems_are_listed_at_once_by_row(table, tmp_path):
    write_video(tmp_path / "v.mpeg", pictures(7), "mpeg1video", "yuv420p", 25)
    rows = {
        "clips/a.npy,a,0,3": None,
        "clips/a.npy,b,3,4": "conflicts with 'a' in labels.csv row 2",
        "gone.npy,a,,": "does not exist",
        "v.mpeg,a,0,6": None,
        "v.mpeg,a,7,7": "frames 0 to 6",
        "stills,a,3,": "frames 0 to 2",
        "stills,a,2,1": "is before",
        "stills,a,-1,1.5": "first_frame '-1'",
        ",a,,": "path is empty",
        "stills,a,0,1,2": "more cells",
    }
    with pytest.raises(InputError) as caught:
        read_labels(table("\n".join(["path,label,first_frame,last_frame", *rows])))
    causes = [(number, cause) for number, cause in enumerate(rows.values(), 2) if cause]
    for line, (number, cause) in zip(str(caught.value).splitlines()[1:], causes, strict=True):
        assert f"labels.csv row {number}:" in line and cause in line


def test_annotators_may_disagree_but_patients_may_not(table):
    text = "path,label,annotator,patient\nstills,a,AB,p1\nstills,b,CD,p1\nstills,unsure,EF,p1\n"
    assert [row.annotator for row in read_labels(table(text))] == ["ab", "cd"]
    assert read_labels(table(text), keep_unsure=True)[2].label == "unsure"
    with pytest.raises(InputError, match="patient 'p2' conflicts"):
        read_labels(table(text.replace("CD,p1", "CD,p2")))


def test_files_need_not_exist_when_matched_by_name(table):
    text = "path,label,first_frame,last_frame\nC:\\data\\x.mkt,a,0,900\n"
    assert read_labels(table(text), check_files=False)[0].path.name == "x.mkt"


@pytest.mark.parametrize("text", ["1,200", "1.200", "1 200", "1'200", "1200.0"])
def test_grouped_digits(text, table):
    [row] = read_labels(table(f"path;label;frame\na;b;{text}"), check_files=False)
    assert (row.first_frame, row.last_frame) == (1200, 1200)


@pytest.mark.parametrize("column", ["first_frame", "patient"])
def test_a_spreadsheet_error_is_not_a_blank(column, tmp_path):
    path = write_xlsx(tmp_path / "a.xlsx", [["path", "label", column], ["a", "b", "#REF!"]])
    with pytest.raises(InputError, match=f"row 2: {column} holds the spreadsheet error #REF!"):
        read_labels(path, check_files=False)


def test_our_own_escaping_is_undone(tmp_path):
    write_table(tmp_path / "t.csv", ["path", "label"], [{"path": "-a.mkt", "label": "=1+1"}])
    [row] = read_labels(tmp_path / "t.csv", check_files=False)
    assert (row.path.name, row.label) == ("-a.mkt", "=1+1")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("path,label\n", "no labels"),
        ("stills,a\n", "no header"),
        ("path,label,frame\nstills,a,1.000\n", "plain digits"),
        ("path,label,Label\nstills,a,b\n", "two columns"),
        ('path,label,note\nstills,a,"oops\nclips/a.npy,b,\n', "row 2: a quotation mark"),
        ("PK\x03\x04 cut off", "xlsx"),
    ],
)
def test_unusable_tables(text, cause, table):
    with pytest.raises(InputError, match=cause):
        read_labels(table(text))


def test_real_tables(data):
    rows = read_labels(data / "oesophagus/labels.csv")
    assert (len(rows), len({row.patient for row in rows})) == (1290, 18)


def test_whole_frame_numbers_may_have_an_exponent(table):
    assert plain(table(CLEAN.replace(",3,4,", ",3e+00,4.000E+00,"), name="r.csv")) == plain(
        table(CLEAN)
    )
    with pytest.raises(InputError, match="not a whole number"):
        read_labels(table(CLEAN.replace(",3,4,", ",3.5e+00,4,")))


def test_a_label_with_control_characters_is_no_new_class(table):
    with pytest.raises(InputError, match=r"row 3: .* control character"):
        read_labels(table(CLEAN.replace("métaplasie", "\x1b[32msquamous")))


def test_paths_are_spelt_as_on_disk_even_where_files_may_be_missing(table, tmp_path):
    [row] = read_labels(table("path,label\nCLIPS/A.npy,noise\n"), check_files=False)
    assert row.path.samefile(tmp_path / "clips/a.npy")


def test_a_data_frame_gives_the_rows_of_its_file(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pandas.read_csv(table(CLEAN))
    assert plain(frame) == plain(frame.set_index("path")) == plain(table(CLEAN))
    assert plain([frame[:1], frame[1:].convert_dtypes()]) == plain(table(CLEAN))
    with pytest.raises(InputError, match="data frame row 1: frame 9 is out of range"):
        read_labels(frame.replace(4, 9))
