import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eigenshot import EigenshotError
from eigenshot.reading.tables.join import join, joined_table
from eigenshot.reading.tables.text_files import read_tables

CLEAN = pd.DataFrame({"run": [7, 8, 9], "tof": [1.5, np.nan, -20.25], "état": ["a b", "c", "é"]})


@pytest.mark.parametrize(
    "text",
    [
        "run,tof,état\n7,1.5,a b\n8,,c\n9,-20.25,é\n",
        "\ufeffrun;tof;état\r\n7;1,5;a b\r\n8;;c\r\n9;-20,25;é\r\n",
        "Scan of Monday, by the night shift\n\nrun\ttof\tétat\n7\t1.5\ta b\n\n8\tNaN\tc\n9\t−20.25\té\n\t\t\n",
        'sep=,\nMy scan,,\n,,\nrun, tof ,état,\n7,"1,5",a b,\n8,n/a,c,\n9,"-20,25",é,',
        '# run  tof    état\n  7    1.5e0  "a b"\n  8    -      c\n  9    -20.25 é\n'.replace("# ", "#"),
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "log.csv").write_bytes(text.encode())
    pd.testing.assert_frame_equal(read_tables(tmp_path / "log.csv")[0], CLEAN, check_dtype=False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a;b\n1,234;1\n2,500;2\n", "decimal or a thousands comma"),
        (b"1,2\n3,4\n5,6\n", "header"),
        (b"a,b\n1,2\n3,4\n5,6,7\n", "more cells"),
        (b"a,a\n1,2\n", "two columns"),
        (b"a,b\n01/02/2024,2\n", "day or the month"),
        (bytes(range(256)), "UTF-8"),
    ],
)
def test_ambiguous_tables_are_refused(tmp_path, content, message):
    (tmp_path / "log.csv").write_bytes(content)
    with pytest.raises(EigenshotError, match=message):
        read_tables(tmp_path / "log.csv")[0]


@given(st.lists(st.integers(0, 9999), min_size=3, max_size=12, unique=True), st.randoms(), st.integers(0, 2))
def test_rows_find_their_shots_in_any_order(runs, random, style):
    names = [f"Image_2020_{run:04}.tif" for run in sorted(runs)]
    random.shuffle(runs)
    keys = [
        ("Run ID", runs),
        ("File", [f"C:\\data\\IMAGE_2020_{run:04}" for run in runs]),
        ("file", [f"Probe_2020_{run}.tif" for run in runs]),
    ]
    table = pd.DataFrame({keys[style][0]: keys[style][1], "value": np.multiply(runs, 2)})
    assert list(join(table, names)[0]["value"]) == [2 * run for run in sorted(runs)]


def test_a_setting_that_looks_like_run_numbers_is_not_a_key():
    assert list(join(pd.DataFrame({"tof": [3, 1, 2]}), ["a1.tif", "a2.tif", "a3.tif"])[0]["tof"]) == [3, 1, 2]


def test_row_order_needs_equal_counts():
    with pytest.raises(EigenshotError, match="2 rows for 3 shots"):
        join(pd.DataFrame({"tof": [5, 6]}), ["a.tif", "b.tif", "c.tif"])


def test_excel_and_json(tmp_path):
    CLEAN.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    CLEAN.to_json(tmp_path / "records.json", orient="records")
    CLEAN.set_index("run").to_json(tmp_path / "keyed.json", orient="index")
    for path in tmp_path.iterdir():
        pd.testing.assert_frame_equal(read_tables(path)[0], CLEAN, check_dtype=False)


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d %H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d/%m/%y %H:%M", "%d %b %Y %H:%M"]
)
def test_spellings_of_dates(tmp_path, spelling):
    times = pd.to_datetime(["2026-03-02 23:50", "2026-03-14 00:10"])
    pd.DataFrame({"when": times.strftime(spelling), "x": 1}).to_csv(tmp_path / "a.csv", index=False)
    assert list(read_tables(tmp_path / "a.csv")[0]["when"]) == list(times)


@pytest.mark.parametrize(
    "keys",
    [{"file": ["b7.tif", "b8.tif", "b9.tif"]}, {"run": [102, 101, 103]}, {"shot": [1, 2, 3]}],
    ids=["names", "numbers", "offset"],
)
def test_a_table_of_other_shots_is_refused(keys):
    with pytest.raises(EigenshotError, match="row order"):
        join(pd.DataFrame(keys | {"x": 0}), ["a2.tif", "a3.tif", "a4.tif"])


@pytest.mark.parametrize(
    "text", [",x\n0,1\n1,\n2,3\n", "i,x\n,ms\n0,1\n1,#DIV/0!\n2,3\n", "i,x\n0,1 ms\n1,?\n2,3 ms\n"]
)
def test_units_and_error_cells_leave_numbers_as_numbers(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    np.testing.assert_array_equal(read_tables(tmp_path / "a.csv")[0]["x"], [1, np.nan, 3])


GERMAN = "Messung;Strom;Haltezeit µs\r\n13;0,75;1.000\r\n12;2,25;800\r\n11;1,5;500\r\n"
LOG = pd.DataFrame({"run": [11, 12, 13], "Haltezeit µs": [500, 800, 1000]})


def two_sheets(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"setting": ["a", "b", "c"], "value": [1, 2, 3]}).to_excel(
            book, sheet_name="About", index=False
        )
        LOG.to_excel(book, sheet_name="Log", index=False)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv", lambda path: path.write_bytes(GERMAN.encode("cp1252"))),
        ("a.txt", lambda path: path.write_bytes(GERMAN.replace(";", "\t").encode("utf-16"))),
        ("a.json", LOG.to_json),
        ("a.json", lambda path: LOG.to_json(path, orient="split")),
        ("a.xlsx", two_sheets),
    ],
)
def test_logs_as_excel_and_pandas_save_them(tmp_path, name, write):
    write(tmp_path / name)
    table, note = joined_table(tmp_path / name, ["img_11.tif", "img_12.tif", "img_13.tif"])
    assert list(table["Haltezeit µs"]) == [500, 800, 1000] and "by its column" in note
