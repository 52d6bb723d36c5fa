"""Files as people save them give the clean file's table, or an error that names the fix."""

import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cliqueml._cli.files.sheet import Hints, ReadError
from cliqueml._cli.files.tables import read_table

CLEAN = pd.DataFrame(
    {
        "größe": [1234.5, -0.25, np.nan, 1e6 + 0.125] * 6,
        "count": [1, 2000, 3, 4] * 6,
        "town": ["Évry; nord", 'Bonn, "alt"', "NA", "EU"] * 6,
        "code": ["007", "7", "12", "007"] * 6,
        "day": pd.to_datetime(["2024-01-02", "2024-03-25", None, "2023-12-01"] * 6),
        "y": np.arange(24) / 4,
    }
)


def read(content, **hints):
    Path("data").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(Path("data"), Hints(**{"target": "y"} | hints))


def csv(frame=CLEAN, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def grouped(marks):
    def spell(x):
        return "" if np.isnan(x) else f"{x:,}".translate(str.maketrans(",.", marks))

    return CLEAN.assign(**{name: CLEAN[name].map(spell) for name in ("größe", "count", "y")})


def workbook():
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as book:
        pd.DataFrame({"Notes": ["y"]}).to_excel(book, sheet_name="Cover")
        CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
        book.sheets["Data"]["A1"] = "Survey of 2024"
    return buffer.getvalue()


VARIANTS = {
    "clean": csv,
    "tabs": lambda: csv(sep="\t"),
    "bars": lambda: csv(sep="|"),
    "decimal commas": lambda: csv(sep=";", decimal=","),
    "quoted decimal commas": lambda: csv(decimal=","),
    "thousands": lambda: csv(grouped(",.")),
    "german thousands": lambda: csv(grouped(".,"), sep=";"),
    "french thousands": lambda: csv(grouped("\u202f,"), sep=";"),
    "bom": lambda: csv().encode("utf-8-sig"),
    "utf-16": lambda: csv(sep="\t").encode("utf-16"),
    "cp1252": lambda: csv().encode("cp1252"),
    "crlf": lambda: csv(lineterminator="\r\n"),
    "cr": lambda: csv(lineterminator="\r"),
    "blank rows": lambda: "\n" + csv().replace("\n", "\n\n,,,,,\n"),
    "title": lambda: "Survey, 2024\n\n" + csv(),
    "padded title": lambda: "Survey;;;;;\nBy;Ann;;;;\n;;;;;\n" + csv(sep=";"),
    "excel's hint": lambda: "sep=;\n" + csv(sep=";"),
    "padded names": lambda: csv(CLEAN.rename(columns=" {} ".format)),
    "a line of units": lambda: csv().replace("\n", "\n,n,,,,kg\n", 1),
    "units in cells": lambda: csv(CLEAN.assign(y=CLEAN.y.map("{} kg/m3".format))),
    "empty columns": lambda: csv().replace("\n", ",,\n"),
    "footer": lambda: csv() + "Total,9,,,,69\nSource: a survey\n",
    "words for gaps": lambda: csv(na_rep="#N/A"),
    "day first": lambda: csv(date_format="%d/%m/%Y"),
    "month first": lambda: csv(date_format="%m/%d/%y"),
    "dotted dates": lambda: csv(date_format="%d.%m.%Y %H:%M"),
    "dates in words": lambda: csv(date_format="%b %d, %Y"),
    "gzip": lambda: gzip.compress(csv().encode()),
    "parquet": lambda: CLEAN.to_parquet(),
    "workbook": workbook,
}


@pytest.mark.parametrize("name", VARIANTS)
def test_each_way_of_saving_gives_the_clean_table(name):
    frame = read(VARIANTS[name]()).frame
    pd.testing.assert_frame_equal(frame.astype({"day": CLEAN.day.dtype}), CLEAN, check_exact=True)


def test_a_workbook_s_text_cells_follow_the_file_and_its_numbers_do_not():
    pd.DataFrame({"a": ["1.234", "12"], "b": ["0,5", "1,5"], "y": [1, 2]}).to_excel(
        "text.xlsx", index=False
    )
    pd.DataFrame({"a": [1.234, 12], "b": ["0,5", "1,5"], "y": [1, 2]}).to_excel(
        "true.xlsx", index=False
    )
    assert [read_table(Path(f"{name}.xlsx"), Hints()).frame.a[0] for name in ("text", "true")] == [
        1234,
        1.234,
    ]


def test_currencies_percentages_and_booleans_are_read():
    frame = read('a,b,c,y\n"$1,200.50",7.3%,TRUE,1\n($3.00),−50 %,NA,2\n').frame
    assert (list(frame.a), list(frame.b), list(frame.c.fillna(False))) == (
        [1200.5, -3],
        [0.073, -0.5],
        [True, False],
    )


@pytest.mark.parametrize(
    ("content", "message", "hints", "expected"),
    [
        ("a;y\n1.234;1\n2.500;2\n", "'1.234' on line 2.*--decimal", {"decimal": ","}, [1234, 2500]),
        (
            "a,y\n01/02/2024,1\n",
            "line 2.*--date-order",
            {"date_order": "mdy"},
            [pd.Timestamp("2024-01-02")],
        ),
        (
            "a,y\n1,1\n2,1\n\nunknown,1\n3,1\n",
            "line 5 has 'unknown'",
            {"missing": ["unknown", "3"]},
            [1, 2],
        ),
        (
            "a,y\n1,1\n2,1\n3+,1\n2,1\n",
            "--categorical 'a'",
            {"categorical": ["a"]},
            ["1", "2", "3+", "2"],
        ),
        ("a,y\nkg,0\n1,1\n2,1\n3,1\n", "--skip-line 2", {"skip_line": [2]}, [1, 2, 3]),
        ("a,y\n1,1\n2,1,5\n3,1\n", "Line 3 has 3 cells", {"skip_line": [3]}, [1, 3]),
        ("a,y\n21-03-05,1\n", "ymd", {"date_order": "ymd"}, [pd.Timestamp("2021-03-05")]),
        ("1,2\n3,4\n", "--header-line 0", {"header_line": 0, "target": "x1"}, [1, 3]),
        ("a,b,b,y\n1,2,3,4\n", "'b' more than once", {"drop": ["b"]}, [1]),
        (
            "a,y\né,1\n".encode("utf-16-le"),
            "--encoding utf-16-le",
            {"encoding": "utf-16-le"},
            ["é"],
        ),
        ("a,y\nč\x8d,1\n".encode("iso8859-2"), "--encoding", {"encoding": "iso8859-2"}, ["č\x8d"]),
    ],
)
def test_an_ambiguity_is_named_and_a_flag_settles_it(content, message, hints, expected):
    with pytest.raises(ReadError, match=message):
        read(content)
    assert list(read(content, **hints).frame.iloc[:, 0].dropna()) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("a,y\n$10,1\n$4,1\n€10,1\n", "mixes units: line 4"),
        ("a,y\n5%,1\n5,1\n7%,1\n", "mixes units: line 3"),
        ("a,y\n2 g,1\n" + "".join(f"{k}.5 kg,1\n" for k in range(30)), "mixes units: line 2"),
        ("a,Y\n1,2\n", "Did you mean 'Y'"),
        ("a,y\n1,\n", "No row has a value"),
        ('a,y\n"open,1\n2,3\n', "Line 2 has a quote"),
        ("a;y\n1,5;1\n2.5;1\n3,5;1\n", "line 3 has '2.5'"),
        ("a,y\n2024-02-30,1\n", "not a valid date"),
        (b"\x1f\x8b\x08broken", "gzip"),
        (b"PK\x03\x04broken", "workbook"),
        (b"PAR1broken", "Parquet"),
    ],
)
def test_a_broken_file_is_refused(content, message):
    with pytest.raises(ReadError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "label", "first"),
    [
        (csv(CLEAN.set_axis(range(5, 29)), index=True), "Unnamed: 0", 5),
        (csv(CLEAN.set_axis(range(1, 25)), index=True, index_label=False), "Unnamed: 0", 1),
        (csv(CLEAN.assign(plot_id=np.arange(24)[::-1] * 3)), "plot_id", 69),
        (csv(CLEAN.assign(name=[f"p{k}" for k in range(24)])), "name", "p0"),
    ],
    ids=["pandas", "R", "number", "text"],
)
def test_an_identifier_becomes_the_row_label(content, label, first):
    reading = read(content)
    assert (reading.label, reading.frame.index[0], list(reading.frame)) == (
        label,
        first,
        list(CLEAN),
    )
    assert label in read(content, id="none").frame


def test_times_old_years_and_an_index_of_prices_stay_features():
    lines = "".join(
        f"{k}:30,25/03/{55 + k},{90 + 3 * k},{'Yes' if k else 'yes'}\n" for k in range(12)
    )
    reading = read("time,born,price index,y\n" + lines)
    assert list(reading.frame.iloc[1]) == [1.5, pd.Timestamp("1956-03-25"), 93, "Yes"]
    assert "differ only in case" in reading.remarks[0]


def test_rows_without_a_target_are_counted_and_keep_their_positions():
    reading = read("a,y\n1,5\nnote,\n3,NA\n4,6\n")
    assert (reading.left_out, list(reading.frame.index), list(reading.frame.a)) == (
        2,
        [0, 3],
        [1, 4],
    )


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "int64[pyarrow]"])
@pytest.mark.parametrize(("first", "label"), [(0, "n"), (None, None)])
def test_a_first_column_of_nullable_numbers_may_count_the_rows(dtype, first, label, tmp_path):
    counts = pd.array([first, *range(1, 30)], dtype)
    pd.DataFrame({"n": counts, "x": 0.5, "y": 1}).to_parquet(tmp_path / "rows.parquet")
    assert read_table(tmp_path / "rows.parquet", Hints(target="y")).label == label


PIECES = [*(bytes([byte]) for byte in b'",;\t \n\r\0\xff\xe9.-/0e%$y#'), b"NA", b"99", b"\xd9\xa3"]


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=120)
@given(name=st.sampled_from(list(VARIANTS)), data=st.data())
def test_damaged_input_gives_a_table_or_our_own_error(name, data):
    content = VARIANTS[name]()
    content = bytearray(content.encode() if isinstance(content, str) else content)
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, min(len(content), 400)))
        content[at : at + data.draw(st.sampled_from([0, 1, 7, 10_000]))] = data.draw(
            st.sampled_from(PIECES)
        )
    try:
        frame = read(bytes(content)).frame
    except ReadError:
        return
    assert len(frame)
    assert frame.y.notna().all()
