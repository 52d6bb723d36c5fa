"""No row is dropped and no value changed on a guess."""

import io
import shlex
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

import cliqueml as cq
from cliqueml._cli import main
from cliqueml._cli.files.sheet import Hints, ReadError
from cliqueml._cli.files.tables import read_table

SIZES = "size,n,y\nsmall,1,5\nlarge,2,6\nsmall,4,7\nlarge,8,9\n"


def read(content, **hints):
    Path("data").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(Path("data"), Hints(**{"target": "y"} | hints))


def workbook(hidden=(), merged=(), **sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "hints"),
    [
        ("a,y\n1,1\n-999.0,2\n3,-999.00\n", {}),
        ("a,y\n1,1\n-9.99e2,2\n3,-999\n", {"categorical": ["a"]}),
        ("a;y\n1,0;1\n-999,0;2\n3;-999,0\n", {}),
        ("a;y\n1;1\n-999;2\n3;-999\n", {"missing": ["-999,0"]}),
        (pd.DataFrame({"a": [1, -999.0, 3], "y": [1, 2, -999]}).to_parquet(), {}),
    ],
    ids=["point", "category", "comma", "comma in the flag", "parquet"],
)
def test_a_missing_code_matches_by_value(content, hints):
    reading = read(content, **{"missing": ["-999"]} | hints)
    assert list(reading.frame.a.isna()) == [False, True]
    assert (list(reading.frame.y), reading.left_out) == ([1, 2], 1)


@pytest.mark.parametrize("word", ["average", "Total"])
def test_a_last_row_that_could_be_data_or_a_total_is_asked_about(word):
    content = f"{SIZES}{word},3,8\n"
    with pytest.raises(ReadError, match="--skip-line 6.*--categorical 'size'"):
        read(content)
    assert list(read(content, categorical=["size"]).frame.y) == [5, 6, 7, 9, 8]
    assert list(read(content, skip_line=[6]).frame.y) == [5, 6, 7, 9]


@pytest.mark.parametrize("footer", ["Total,15,27", "Total,3,", "Source: a survey", "# the end"])
def test_a_line_that_cannot_be_data_is_skipped(footer):
    reading = read(f"{SIZES}{footer}\n")
    assert list(reading.frame.y) == [5, 6, 7, 9]
    assert "line 6" in reading.remarks[0]


def test_a_first_row_that_could_be_data_or_units_is_asked_about():
    content = "a,b,y\nunknown,unknown,low\n1,2,low\n3,4,high\n5,6,high\n"
    with pytest.raises(ReadError, match="--skip-line 2.*--missing 'unknown'"):
        read(content)
    assert list(read(content, missing=["unknown"]).frame.y) == ["low", "low", "high", "high"]


def test_a_row_that_looks_like_a_comment_is_not_dropped():
    with pytest.raises(ReadError, match="--skip-line 3"):
        read("tag,a,b,y\nx,1,2,3\n# 5,,,4\nx,1,2,5\n")


def test_only_a_sheet_that_looks_like_the_data_is_read():
    short = [["a", "y"], [1, 2], [3, 4]]
    long = [["a", "y"], *[[0, 0]] * 9]
    glossary = [["name", "meaning"], *[["a", "this"], ["y", "that"]] * 9]
    content = workbook(hidden=["Old"], Data=short, Old=long, Glossary=glossary)
    assert list(read(content).frame.y) == [2, 4]
    assert len(read(content, sheet="Old").frame) == 9
    with pytest.raises(ReadError, match="'Data', 'Old'.*--sheet"):
        read(workbook(Data=short, Old=long))


def test_cells_merged_down_a_column_all_have_the_value():
    rows = [["site", "y"], ["north", 1], [None, 2], [None, 3], ["south", 4]]
    site = read(workbook(merged=["A2:A3"], Data=rows)).frame.site
    assert list(site.fillna("")) == ["north", "north", "", "south"]


@pytest.mark.parametrize("as_workbook", [False, True])
def test_levels_that_look_the_same_are_one(as_workbook):
    levels = ["café noir", unicodedata.normalize("NFD", "café noir"), "café\u00a0noir"]
    rows = [["a", "y"], *([level, "1"] for level in levels)]
    content = workbook(Data=rows) if as_workbook else "\n".join(map(",".join, rows))
    assert list(read(content).frame.a) == ["café noir"] * 3


@pytest.mark.parametrize(
    "times", ["07.00.00|13.30.36", "07:00:00.000|13:30:36.0", "7:00 AM|1:30:36 PM"]
)
def test_times_of_day_become_hours(times):
    frame = read("a,y\n{},1\n{},2\n".format(*times.split("|"))).frame
    assert list(frame.a) == pytest.approx([7, 13.51])


@pytest.mark.parametrize("sep", [None, "space"])
def test_aligned_columns_with_a_tab_are_split_at_white_space(sep):
    content = '18.0   8   307.0\t"ford torino"\n 9.5   4    97.0\t"fiat 128"\n' * 2
    frame = read(content, header_line=0, target="x0", sep=sep).frame
    assert list(frame.iloc[1]) == [9.5, 4, 97, "fiat 128"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("% Plants\n@RELATION p\n@attribute a real\n@attribute y real\n@data\n1,2\n3,4\n", "ARFF"),
        ("a,y\ncafé,1\nb\0c,2\nd,3\n", "Line 3 holds a NUL"),
        ('a, y\n1, "b"\n2, "c\n3, d\n', "Line 3 has a quote"),
    ],
    ids=["ARFF", "NUL", "padded quote"],
)
def test_a_refusal_names_its_cause(content, message):
    with pytest.raises(ReadError, match=message):
        read(content)


def test_a_file_too_large_for_memory_gets_advice(monkeypatch):
    def exhaust(path):
        raise MemoryError

    monkeypatch.setattr(Path, "read_bytes", exhaust)
    with pytest.raises(ReadError, match="--stream"):
        read(SIZES)


@pytest.mark.parametrize(
    ("cell", "expected"), [("NA", np.nan), ("2.5", 2.5), ('"1,234.5"', 1234.5), ("007", "007")]
)
def test_a_cell_beyond_the_sample_counts(cell, expected):
    last = read("a,y\n" + "1,1\n" * 5000 + f"{cell},1\n").frame.a.iloc[-1]
    np.testing.assert_equal(last, expected)


def test_lines_are_counted_past_breaks_in_cells_and_short_rows():
    with pytest.raises(ReadError, match="line 5006 has 'x'"):
        read('a,y,b\n1,1,"two\nlines"\n\n2,1\n' + "3,1,c\n" * 5000 + "x,1,c\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_text_rich_in_symbols_is_not_garbled(encoding):
    levels = ["kÅÄÖ", "k−50 %", "kÅÄÖ", "k😀"] * 50
    content = "a,b,y\n" + "".join(f"{level},0.{k},{k}\n" for k, level in enumerate(levels))
    assert list(read(content.encode(encoding)).frame.a) == levels


def column_of(cells):
    return "a;y\n" + "".join(f"{cell};1\n" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["74.5 kg", "68.0 kg", "0"], [74.5, 68, 0]),
        (["0", "74,5 kg", "68,0kg", "n/a"], [0, 74.5, 68, np.nan]),
        (["0.0"] * 3000 + ["2.5 mm", "-1 mm"], [0] * 3000 + [2.5, -1]),
        (["12 m²", "0", "30 m²"], [12, 0, 30]),
        (["5 °C", "5 °C"], [5, 5]),
    ],
    ids=["zero", "zero first", "mostly zero", "squared", "constant"],
)
def test_zero_needs_no_unit(cells, expected):
    np.testing.assert_equal(read(column_of(cells)).frame.a.to_numpy(), expected)


@pytest.mark.parametrize("n", [5, 3000])
@pytest.mark.parametrize("unit", ["", " kg", "kg", " minutes"])
def test_a_stray_word_is_named_with_or_without_units(unit, n):
    content = column_of([f"1.5{unit}", "unknown", *(f"{k}.5{unit}" for k in range(n))])
    with pytest.raises(ReadError, match="line 3 has 'unknown'.*--missing 'unknown'"):
        read(content)
    values = read(content, missing=["unknown"]).frame.a.to_numpy()
    np.testing.assert_equal(values, [1.5, np.nan, *(np.arange(n) + 0.5)])


@pytest.mark.parametrize("odd", ["70", "150 lb"])
def test_an_amount_without_the_column_s_unit_is_named(odd):
    with pytest.raises(ReadError, match=f"line 5 has '{odd}'"):
        read(column_of(["74.5 kg", "68 kg", "81 kg", odd, "59 kg"]))


@pytest.mark.parametrize(
    "levels",
    [
        ["0", "1 or more", "1 or more"],
        ["1", "2 or more", "2 or more"],
        ["1st", "2nd", "3rd", *(f"{k}th" for k in range(4, 31))],
        ["1 year", "2 years", "3 years", "10+ years", "< 1 year"],
    ],
)
def test_levels_that_start_with_a_number_stay_text(levels):
    assert list(read(column_of(levels * 3)).frame.a) == levels * 3


@pytest.mark.parametrize(("usual", "odd"), [("{}.5", "٣0.25"), ("2024-01-{:02}", "٢٠٢٤-01-05")])
def test_digits_of_another_script_are_named(usual, odd):
    with pytest.raises(ReadError, match=f"line 2 has '{odd}'"):
        read(column_of([odd, *map(usual.format, range(1, 29))]))


@pytest.mark.parametrize("choice", range(3), ids=["missing", "skip-line", "categorical"])
def test_one_refusal_lists_all_stray_words_and_flags_that_settle_them(choice, capsys):
    days = pd.date_range("2024", periods=60).strftime("%Y-%m-%d")
    rows = pd.DataFrame({"a": np.arange(60) + 0.5, "day": days, "y": np.arange(60) % 7}, dtype="O")
    rows.loc[[5, 9, 11, 20], "a"] = ["unknown", "don't know", "unknown", "<5"]
    rows.loc[30, "day"] = "soon"
    rows.to_csv("data.csv", index=False)
    command = ["explain", "data.csv", "--target", "y", "--preset", "linear", "--id", "none"]
    assert main(command) == 1
    message = capsys.readouterr().err.strip()
    assert "line 7 has 'unknown', line 11 has \"don't know\", line 22 has '<5', and 1 m" in message
    assert "'day' holds dates, but line 32 has 'soon'" in message
    flags = message.partition("or pass ")[2].removesuffix(".").split(", or ")[choice]
    assert main([*command, *shlex.split(flags)]) == 0
    data = cq.load("cliqueml-results/explanation.clique").data
    assert (len(data), data.a.count(), data.day.count()) == [(60, 56, 59), (55,) * 3, (60,) * 3][
        choice
    ]


def test_a_line_of_dashes_for_units_is_no_row_unless_dashes_mark_gaps():
    reading = read(SIZES.replace("y\n", "y\n,-,-\n"), target=None)
    assert list(reading.frame.n) == [1, 2, 4, 8]
    assert "line 2" in reading.remarks[0]
    assert len(read("a,b\n-,-\n1,-\n2,3\n", target=None).frame) == 3
