import codecs
import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from endosift.errors import InputError
from endosift.io.tables import read_table, write_table


def test_values_as_other_programs_see_them(tmp_path):
    row = {"a": -1, "b": np.float32(0.1), "c": np.True_, "d": None, "e": np.nan, "f": "-1.5"}
    write_table(tmp_path / "t.csv", [*"abcdefg"], [row])
    with (tmp_path / "t.csv").open() as file:
        [found] = csv.DictReader(file)
    assert found == dict(zip("abcdefg", ["-1", "0.1", "true", "", "", "-1.5", ""], strict=True))


def test_text_beyond_ascii_is_marked_for_excel(tmp_path):
    write_table(tmp_path / "t.csv", ["name"], [{"name": "a"}, {"name": "录像"}])
    assert (tmp_path / "t.csv").read_bytes() == codecs.BOM_UTF8 + "name\r\na\r\n录像\r\n".encode()
    assert list(pd.read_csv(tmp_path / "t.csv")["name"]) == ["a", "录像"]
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\t=1", " =1"])
def test_formulas_stay_text(text, tmp_path):
    write_table(tmp_path / "t.csv", [text], [{text: text}])
    assert (tmp_path / "t.csv").read_text() == f"'{text}\n" * 2


@given(texts=st.lists(st.text("='+-1 é\"\n\r,", max_size=5), min_size=1))
def test_text_comes_back_unchanged(texts, tmp_path_factory):
    path, rows = tmp_path_factory.getbasetemp() / "round-trip.csv", [{"a": text} for text in texts]
    write_table(path, ["a"], rows)
    assert list(read_table(path)) == rows


def test_a_cut_off_table_is_an_error(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,2\n3")
    with pytest.raises(InputError, match="cut off"):
        list(read_table(tmp_path / "t.csv"))
