"""Classes, patients, paths and sizes, as people write them."""

import openpyxl
import pytest
from sample_files import pictures, write_folder, write_mkt, write_npy, write_xlsx

from endosift.errors import InputError
from endosift.io.label_names import grouped
from endosift.io.labels import read_labels
from endosift.training.annotations import quality_rows, tissue_rows


@pytest.fixture
def read(tmp_path):
    def read(*lines, check_files=False, **options):
        (tmp_path / "labels.csv").write_text("\n".join(lines), "utf-8")
        return read_labels(tmp_path / "labels.csv", check_files=check_files, **options)

    return read


@pytest.fixture
def labelled(read):
    return lambda *labels: read("path,label", *(f"{n}.mkt,{x}" for n, x in enumerate(labels)))


@pytest.fixture
def patients(read):
    def patients(*names):
        rows = read("path,label,patient", *(f"{n}.mkt,a,{x}" for n, x in enumerate(names)))
        return [row.patient for row in rows]

    return patients


@pytest.mark.parametrize(
    "header", ["image,class", "image_filename,class_number", "Video,Diagnosis", "recording,tissue"]
)
def test_other_headings(header, read):
    [row] = read(f"{header},Patient code", "im_12_45.png,0,P3")
    assert (row.path.name, row.written, row.label, row.patient) == (
        *["im_12_45.png"] * 2,
        "0",
        "p3",
    )


@pytest.mark.parametrize("header", ["folder,file", "path,filename"])
def test_a_path_in_two_columns(header, read, tmp_path):
    write_folder(tmp_path / "p1", pictures(2))
    [row] = read(f"{header},label", "p1,frame1.png,a", check_files=True)
    assert row.path == tmp_path / "p1/frame1.png"


def test_signs_are_classes(labelled):
    assert [row.label for row in labelled("-", "+", "++", "\N{EN DASH}")] == ["-", "+", "++", "-"]
    assert [row.label for row in labelled("her2-", "her2+", "her2")] == ["her2-", "her2+", "her2"]
    rows = labelled("-", "a")
    assert [row.label for row in rows] == ["a"] and "1 row left out" in rows.warnings[0]


def test_a_class_has_one_spelling(labelled, read):
    rows = labelled("high-grade", "High grade", "high_grade", "grade 1-2", "grade 12")
    assert [row.label for row in rows] == ["high-grade"] * 3 + ["grade 1-2", "grade 12"]
    assert "'high_grade' is read as 'high-grade'" in rows.warnings[0]
    assert read("path,label", "a,High_Grade", classes=["high grade"])[0].label == "high grade"
    assert "two classes" in labelled("dysplasia", "displasia").warnings[0]


def test_words_for_rejection_are_no_tissue(labelled):
    rows = labelled("reject", "Artifact", "uninformative", "motion artefact", "noisy", "unknown")
    assert [row.label for row in rows] == ["rejected"] * 3 + ["motion", "noise"]
    assert tissue_rows(rows) == []
    with pytest.raises(InputError, match=r"row 2: .* Write noise, motion"):
        quality_rows(rows)


@pytest.mark.parametrize("label", ["nosie", "motoin", "informitive", "tumour (blurred)", "unsur"])
def test_a_label_that_is_nearly_a_rejection_stops_the_run(label, labelled):
    with pytest.raises(InputError, match=r"row 3: .* would count as a tissue"):
        labelled("a", label)


def test_tissues_that_only_resemble_those_words(labelled):
    names = ["nose", "infiltrative", "rejection", "resected", "type i", "type ii", "lesion"]
    rows = labelled(*names)
    assert [row.label for row in tissue_rows(rows)] == names and not rows.warnings


def test_a_patient_has_one_spelling(patients):
    assert set(patients("p01", "P1", "p-001", "P_1", "Patient 1", "1", "#1")) == {"p01"}
    assert set(patients("UK-03-007", "uk 3 7")) == {"uk-03-007"}
    distinct = ["1-12", "11-2", "112", "p10", "p1", "q1", "1a", "p", "100", "0"]
    assert patients(*distinct) == distinct


@pytest.mark.parametrize("name", ["1.23457E+11", '"1,23457E+11"', "123457000000", "1.2E+08"])
def test_patient_numbers_that_a_spreadsheet_rounded(name, patients):
    with pytest.raises(InputError, match=r"row 2: .* a spreadsheet has rounded"):
        patients(name)


def test_patient_numbers_that_are_whole(patients, tmp_path):
    assert patients("1e+05", "1.2000000e+01", "123456789012") == ["100000", "12", "123456789012"]
    cells = [["path", "label", "patient"], ["a", "b", 123456789012.0]]
    [row] = read_labels(write_xlsx(tmp_path / "a.xlsx", cells), check_files=False)
    assert row.patient == "123456789012"


STILLS = ("image,class", "45/a/im_12_45.png,a", "7/a/im_13_7.png,a", "45/a/im_14_45.png,a")


@pytest.mark.parametrize(
    "rule",
    [
        *("im_*_{patient}.png", "*_*_{patient}", "{patient}/a/*", "*_{patient}.png", 2, "2"),
        *(r"im_\d+_(\d+)", r"^im_(\d+)_(?P<patient>\d+)\.png$", r"\d+(?=\.png)"),
    ],
)
def test_the_patient_may_come_from_the_path(rule, read):
    assert [row.patient for row in read(*STILLS, patient_from=rule)] == ["45", "7", "45"]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (r"im_(\d+)", "every image a patient of its own"),
        ("scan_{patient}.png", "row 2: .* finds no patient"),
        (99, "finds no patient"),
        ("*(", "no regular expression"),
        (r"(\d+)_(\d+)", "several groups"),
    ],
)
def test_patterns_that_would_mislead(rule, cause, read):
    with pytest.raises(InputError, match=cause):
        read(*STILLS, patient_from=rule)


def test_stills_are_never_their_own_groups(read):
    for group_by in ("patient", "recording"):
        with pytest.raises(InputError, match=r"set `patient_from` if the paths name patients\.$"):
            grouped(read(*STILLS), group_by)
    rows = read("path,label,patient", "a.png,a,p1", "b.mkt,a,p1")
    assert [row.patient for row in grouped(rows, "recording")] == ["p1", None]


def test_a_copied_study_finds_its_files_but_never_another_patients(read, tmp_path):
    (tmp_path / "p2").mkdir()
    clip = write_npy(tmp_path / "p2/clip.npy", pictures(2))
    write_npy(tmp_path / "clip.npy", pictures(2))
    rows = read("path,label", r"D:\study\P2\clip.npy,a", check_files=True)
    assert rows[0].path.samefile(clip) and "table's own folder" in rows.warnings[0]
    with pytest.raises(InputError, match="does not exist"):
        read("path,label", r"D:\study\p1\clip.npy,a", check_files=True)


def test_the_files_own_pixel_size_wins(read, tmp_path):
    write_mkt(tmp_path / "a.mkt", pictures(2))
    write_npy(tmp_path / "b.npy", pictures(2))
    rows = read("path,label,pixel_size", "a.mkt,a,2", "b.npy,a,2", check_files=True)
    assert [row.pixel_size for row in rows] == [None, 2]
    assert "pixel_size 2 is not used, since a.mkt itself says 0.5" in rows.warnings[0]
    with pytest.raises(InputError, match=r"pixel_size 1\.0 conflicts"):
        read("path,label,pixel_size,frame", "b.npy,a,2,0", "b.npy,a,1,1", check_files=True)


def test_a_field_is_read_only_if_it_has_the_form_of_one(read):
    [row] = read("path,label,field,stills", 'a.png,a,"10, 12.5, 40",TRUE')
    assert (row.field, row.stills) == ("10,12.5,40", True)
    assert "'field'" in read("path,label,field", "a.png,a,antrum").warnings[0]


def test_sheets_and_rows_that_are_left_out_are_named(tmp_path):
    table = [["path", "label"], ["a", "b"], ["c"]]
    path = write_xlsx(tmp_path / "a.xlsx", table, [["d", "e"]], table, [])
    workbook = openpyxl.load_workbook(path)
    workbook.worksheets[2].sheet_state = "hidden"
    workbook.save(path)
    no_header, hidden, no_label = read_labels(path, check_files=False).warnings
    assert "no header" in no_header and "hidden" in hidden and "from row 3" in no_label
