import gzip
import json
from datetime import date
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from resample_kit.exceptions import InputError
from resample_kit.io import columnar, reading
from resample_kit.io.reading import read_batches, read_table
from resample_kit.schema.schema import Schema
from resample_kit.schema.target import find_target

PLAIN_CSV = "age,pay,city,label\n31,1234.5,Köln,no\n45,,New York,yes\n28,-7.25,Köln,no\n"
EXPECTED_TABLE = pd.DataFrame(
    {
        "age": [31, 45, 28],
        "pay": [1234.5, None, -7.25],
        "city": ["Köln", "New York", "Köln"],
        "label": ["no", "yes", "no"],
    }
)
GERMAN_CSV = PLAIN_CSV.replace(",", ";").replace(".", ",")
CSV_VARIANTS = {
    "clean": PLAIN_CSV,
    "byte-order mark": "\ufeff" + PLAIN_CSV,
    "DOS ending": PLAIN_CSV + "\x1a",
    "CRLF": PLAIN_CSV.replace("\n", "\r\n"),
    "CR": PLAIN_CSV.replace("\n", "\r"),
    "tabs": PLAIN_CSV.replace(",", "\t"),
    "vertical bars": PLAIN_CSV.replace(",", "|"),
    "padded": PLAIN_CSV.replace(",", " , "),
    "decimal comma": GERMAN_CSV,
    "thousands points": GERMAN_CSV.replace("1234", "1.234"),
    "thousands commas": PLAIN_CSV.replace("1234.5", '"1,234.5"'),
    "quoted and padded": PLAIN_CSV.replace(",", ", ").replace("New York", '"New York"'),
    "CR CR LF": PLAIN_CSV.replace("\n", "\r\r\n"),
    "placeholders above the names": "V1,V2,V3,Out\n" + PLAIN_CSV,
    "descriptions": PLAIN_CSV.replace(
        "label\n", "label\nAge in years,Monthly pay,Home town,Left us\n"
    ),
    "separator line": "sep=;\n" + GERMAN_CSV,
    "title": "Pay report,,,\n,,,\n" + PLAIN_CSV,
    "unpadded title": "Pay report, March\n\n" + PLAIN_CSV,
    "comments": "# Exported: 2024-01-01\n# by a, b, c\n" + PLAIN_CSV,
    "group names": "Person,,Place,\n" + PLAIN_CSV,
    "units": PLAIN_CSV.replace("label\n", "label\nyears,EUR,,\n"),
    "empty rows": PLAIN_CSV.replace("no\n", "no\n\n,,,\n  \n"),
    "trailing separator": PLAIN_CSV.replace("\n", ",\n"),
    "trailing separator below the header": PLAIN_CSV.replace("o\n", "o,\n").replace("s\n", "s,\n"),
    "repeated header": PLAIN_CSV.replace("yes\n", "yes\nage,pay,city,label\n"),
    "totals": PLAIN_CSV + "Total,1227.25,,\n",
    "footnotes": PLAIN_CSV + "Total,1227.25,,\n\nSource: payroll\nPrinted in March,,,\n",
    "footnote with comma": PLAIN_CSV + "Source: payroll, 2020\nPrinted in March\n",
    "row count footer": PLAIN_CSV + "(3 rows)\n",
    "Markdown fence": f"```csv\n{PLAIN_CSV}```\n",
} | {
    token: PLAIN_CSV.replace(",,", f",{token},")
    for token in ["NA", "?", "-", "null", "#DIV/0!", " "]
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variants_give_equal_tables(read_content, variant):
    pd.testing.assert_frame_equal(read_content(CSV_VARIANTS[variant]), EXPECTED_TABLE)


def test_compression_and_encodings(read_content):
    pd.testing.assert_frame_equal(
        read_content(gzip.compress(PLAIN_CSV.encode()), "DATA.CSV.GZ"), EXPECTED_TABLE
    )
    for encoding in ("cp1252", "utf-16", "utf-16-le"):
        pd.testing.assert_frame_equal(
            read_content(PLAIN_CSV.encode(encoding), encoding=encoding), EXPECTED_TABLE
        )
        with pytest.raises(InputError, match="its encoding"):
            read_content(PLAIN_CSV.encode(encoding))


@pytest.mark.parametrize(
    ("text", "shape", "first_name"),
    [
        (PLAIN_CSV.partition("\n")[2], (3, 4), "column_1"),
        ("31,1.5,Köln\n", (1, 3), "column_1"),
        ("age,pay\n31,1.5\n", (1, 2), "age"),
        ("age\n31\n32\n", (2, 1), "age"),
        (" 1.5  2 a\n 2.5 10 b\n", (2, 3), "column_1"),
        ("a,x\nb,y\na,x\nb,y\n", (4, 2), "column_1"),
        ("colour,size\nred,big\nred,small\n", (2, 2), "colour"),
        ("0,1,2,kind\n" + "1.5,2,3,a\n" * 4, (4, 4), "0"),
        ("450,500,class\n1.5,2,a\n2.5,3,b\n", (2, 3), "450"),
        ("# a,b\n1,2\n3,4\n", (2, 2), "a"),
        (",a,b\n0,1,2\n1,3,4\n", (2, 3), "unnamed"),
        ('"a" "b"\n"1" 5 6\n"2" 7 8\n' + '"3" 1 2\n', (3, 3), "unnamed"),
        ("1,,,\n2,3,4,5\n6,7,8,9\n", (3, 4), "column_1"),
    ],
)
def test_header_is_detected(read_content, text, shape, first_name):
    table = read_content(text)
    assert (table.shape, table.columns[0]) == (shape, first_name)


def test_header_option_overrides_detection(read_content):
    assert list(read_content("5,9\n1,2\n", header=True)) == ["5", "9"]
    assert len(read_content("a,b\nc,d\n", header=False)) == 2


@pytest.mark.parametrize("numeric_row_count", [0, 30_000])
def test_non_numeric_cells_are_preserved_at_any_row_index(read_content, numeric_row_count):
    rows = "007,12345678901234567891,None,TRUE,NA\n8,,2,false,EU\n"
    table = read_content("zip,big,grade,ok,area\n" + "1,2,1,,5\n" * numeric_row_count + rows)
    assert list(map(str, table.iloc[-2])) == ["007", "12345678901234567891", "None", "TRUE", "NA"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n1,2,3\n1,2\n", "Line 3 .* 3 cells"),
        ("a,b\n" + "1,2\n" * 500 + "1,2,3\n", "Line 502 .* 3 cells"),
        ("a,b\n" + "1,2,3\n" * 5, "Line 2 .* 3 cells"),
        ('a,b\n1,2\n1,"2\n1,2\n', "quotation mark"),
    ],
)
def test_malformed_file_raises(read_content, text, message):
    with pytest.raises(InputError, match=message):
        read_content(text)


@pytest.mark.parametrize(
    ("cell", "option", "unambiguous_cell", "value"),
    [
        ("1.234", {"decimal": ","}, "2,5", 1234),
        ("1,234", {"decimal": "."}, "2.5", 1234),
        ("01/02/1970", {"date_order": "dmy"}, "13/02/1970", 31),
        ("01/02/1970", {"date_order": "mdy"}, "02/13/1970", 1),
    ],
)
def test_ambiguous_cell_raises_unless_option_or_data_resolves_it(
    read_content, cell, option, unambiguous_cell, value
):
    single_row_csv = f"a;b\n{cell};1\n"
    with pytest.raises(InputError, match=f"{cell}.*{next(iter(option))[:4]}"):
        Schema.fit_transform(read_content(single_row_csv))
    for training_frame in (
        read_content(single_row_csv, **option),
        read_content(f"{single_row_csv}{unambiguous_cell};0\n"),
    ):
        schema, table = Schema.fit_transform(training_frame)
        assert table.values[0, 0] == value
        assert schema.transform(training_frame).values[0, 0] == value
        assert schema.transform(read_content(single_row_csv)).values[0, 0] == value
        assert schema.transform(read_content(f"{cell};1\n")).values[0, 0] == value


def test_date_order_option_is_recorded_in_column_types(read_content):
    schema, _ = Schema.fit_transform(read_content("a\n01/02/1970\n", date_order="mdy"))
    X = pd.DataFrame({"a": ["01/02/1970"]})
    _, table = Schema.fit_transform(X, schema.column_types)
    assert table.values[0, 0] == 1


def test_arff_and_keel(read_content):
    arff = (
        "% notes\n@RELATION r\n@attribute age integer\n@attribute 'pay' real\n"
        "@attribute city {Köln, 'New York'}\n@attribute label{no,yes}\n{extra}@data\n"
        "31, 1234.5, Köln, no\n45,?,'New York',yes\n{0 28, 1 -7.25}\n"
    )
    table = read_content(arff.replace("{extra}", ""), "data.arff")
    assert table.astype(object).equals(EXPECTED_TABLE.astype(object))
    keel = arff.replace("{extra}", "@inputs age, pay\n@outputs city\n").replace("?", "<null>")
    assert find_target(read_content(keel, "data.dat")) == "city"
    with pytest.raises(InputError, match="Line 13"):
        read_content(keel + "1,2\n", "data.dat")


def test_workbook_cover_sheet_and_title_are_skipped(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    sheet = workbook.create_sheet("Data")
    sheet.append(["Pay report"])
    sheet.append([None, *EXPECTED_TABLE, "day"])
    for row in EXPECTED_TABLE.astype({"age": str}).itertuples(index=False):
        sheet.append([None, *("n/a" if pd.isna(cell) else cell for cell in row), date(2024, 2, 1)])
    workbook.save(path := tmp_path / "book.xlsx")
    for options in ({}, {"sheet": "data"}, {"sheet": 2}):
        table = read_table(path, **options)
        pd.testing.assert_frame_equal(table, EXPECTED_TABLE.assign(day="2024-02-01"))
    with pytest.raises(InputError, match="no sheet"):
        read_table(path, sheet="other")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz", "a.zip"])
def test_corrupt_file_error_includes_path(read_content, name):
    with pytest.raises(InputError, match=name):
        read_content(PLAIN_CSV, name)


def test_short_row_with_same_prefix_as_data_rows_is_kept(read_content):
    assert len(read_content("order,age,pay\n# 1,31,1.5\n# 2,45,2.5\n# 3,,\n")) == 3


def test_last_row_with_only_an_id_is_kept(read_content):
    table = read_content("id,age,pay\nP1,31,1.5\nP2,45,2.5\nP3,,\n")
    assert table["id"].tolist() == ["P1", "P2", "P3"]


@pytest.mark.parametrize("preamble", ["", "Pay report\n\n"])
def test_multi_block_file_is_parsed_consistently(read_content, preamble, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_SIZE", 5_000)
    header = "code,zip,ok,x\n"
    text = (
        preamble
        + header
        + "a,1,true,0.5\n" * 2_000
        + "1.50,2,false,1\n" * 2_001
        + "NA,007,TRUE,?\n"
    )
    table = read_content(text)
    assert len(table) == 4_002
    assert table.iloc[-2].tolist() == ["1.50", "2", "false", 1]
    assert table.iloc[-1, :3].tolist() == ["NA", "007", "TRUE"]
    with pytest.raises(InputError, match=f"Line {len(text.splitlines()) + 1} "):
        read_content(text + "a,1,true,1,1\n")


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize(("opening_row", "closing_row"), [(3, 4), (3, 40), (150, 170), (150, None)])
@pytest.mark.parametrize("column", [0, 1, 2])
def test_unmatched_quote_loses_no_row(read_content, separator, opening_row, closing_row, column):
    rows = [[f"{index}.5", "ok", "no"] for index in range(200)]
    rows[opening_row][column] = '"big'
    if closing_row:
        rows[closing_row][column] = 'pipe 5"'
    text = "\n".join(map(separator.join, [["x", "note", "y"], *rows])) + "\n"
    if opening_row < 100 and separator != ",":
        assert read_content(text, as_typed=True).values.tolist() == rows
    else:
        with pytest.raises(InputError, match=f"Line {opening_row + 2} .* quotation mark"):
            read_content(text)


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("block_size", [3_000, 2**20])
def test_multiline_cells_may_span_block_boundaries(
    read_content, monkeypatch, separator, block_size
):
    monkeypatch.setattr(reading, "BLOCK_SIZE", block_size)
    notes = ["Smith, J\nParis, France", 'a "b"\n\nc\n', "plain", "one,\r\ntwo"]
    table = pd.DataFrame({"x": range(800), "note": notes * 200, "last": notes[::-1] * 200})
    pd.testing.assert_frame_equal(read_content(table.to_csv(sep=separator, index=False)), table)


def test_long_cell_in_wide_file(read_content):
    table = pd.DataFrame(np.ones((3, 300), int)).add_prefix("x").assign(note="word " * 50_000 + "!")
    pd.testing.assert_frame_equal(read_content(table.to_csv(index=False)), table)


def test_short_lines_are_reported(read_content):
    table = read_content("a,b,c,d\n1,2,3,4\n1,2,4\n1,2,3,4\n1,2,3,4\n")
    assert "first line 3" in table.attrs["notices"][0]
    _, parsed_table = Schema.fit_transform(table)
    assert parsed_table.diagnostics[0].code == "short-lines"


def test_attrs_are_json_serializable(read_content):
    table = read_content(CSV_VARIANTS["footnotes"])
    assert len(table.attrs["notices"]) == 2
    assert json.loads(json.dumps(table.attrs)) == table.attrs


@pytest.mark.parametrize("names", [('"1"', '"2"', '"3"'), "123", ('"Fiat"', '"Audi"', '"Kia"')])
def test_r_row_names(read_content, names):
    table = read_content('"x","y"\n' + "".join(f"{name},1.5,a\n" for name in names))
    assert table.iloc[:, 1:].to_dict("list") == {"x": [1.5] * 3, "y": ["a"] * 3}


def test_separator_is_detected_or_specified(read_content):
    assert read_content("1.5,2,north|night,0\n" * 5).shape == (5, 4)
    assert read_content("1,5|2|north|0\n" * 5).iloc[0].tolist() == [1.5, 2, "north", 0]
    assert read_content("x\n1,5\n2,25\n")["x"].tolist() == [1.5, 2.25]
    assert read_content("a:b\n1:x,y\n", separator=":").values.tolist() == [[1, "x,y"]]
    with pytest.raises(InputError, match="one character"):
        read_content("a::b\n", separator="::")


def test_numeric_dtype_is_assigned_only_if_lossless(read_content):
    text = (
        "price,icd,phone,sign\n" + "1.50,250.1,+447700900001,+1\n2.00,250.10,+447700900002,-1\n" * 9
    )
    assert read_content(text).iloc[1].tolist() == [2.0, "250.10", "+447700900002", -1]
    assert read_content(text, as_typed=["Price"]).iloc[1, [0, 3]].tolist() == ["2.00", -1]
    assert read_content(text, in_place=True).iloc[0].tolist() == text.split()[1].split(",")


def test_quoted_list_does_not_set_decimal_comma(read_content):
    with pytest.raises(InputError, match=r"9.062.*decimal"):
        Schema.fit_transform(read_content('x,picks\n9.062,"1,2"\n9.062,"1,3"\n9.062,"2,3"\n'))


@pytest.mark.parametrize(
    ("text", "is_empty"),
    [
        ("a,b\n,\n1,2\n,\n3,4\n,\n", [True, False, True, False, True]),
        ("a,b\n1,2\n\n3,4\n\n", [False, False]),
        ("a\n\n1\n\n2\n\n", [True, False, True, False, True]),
        ('a\n1\n""\n2\n', [False, True, False]),
        (",\n1,2\n3,4\n", [True, False, False]),
        ("a,b\n1,2\n\ufeffa,b\n3,4\n", [False, True, False]),
    ],
)
def test_in_place_keeps_empty_rows(read_content, text, is_empty):
    assert read_content(text, in_place=True).isna().all(axis=1).tolist() == is_empty
    assert len(read_content(text)) == is_empty.count(False)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet"])
def test_concatenated_batches_equal_full_table(tmp_path, monkeypatch, name):
    monkeypatch.setattr(reading, "BLOCK_SIZE", 2_000)
    monkeypatch.setattr(columnar, "CELLS_PER_BATCH", 500)
    table = pd.concat([EXPECTED_TABLE] * 300, ignore_index=True).rename_axis("row")
    (table.to_parquet if "parquet" in name else table.to_csv)(tmp_path / name)
    batches = list(read_batches(tmp_path / name, in_place=True))
    assert max(map(len, batches)) < 250
    pd.testing.assert_frame_equal(pd.concat(batches), read_table(tmp_path / name, in_place=True))


def test_too_many_columns_raise_before_parsing(read_content):
    with pytest.raises(InputError, match="100,001 columns"):
        read_content((",".join("1" * 100_001) + "\n") * 3)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("cell", ['27" monitor', 'lamp "nova", red', '27"', 'C:\\dir; "x"\\'])
def test_backslash_escapes_are_detected(read_content, separator, cell):
    escaped = cell.replace("\\", "\\\\").replace('"', '\\"')
    rows = [["x", "item", "y"], *[["1", "a\\b", "0"]] * 150, ["2", f'"{escaped}"', "1"]]
    table = read_content("\n".join(map(separator.join, rows)))
    assert table["item"].tolist() == ["a\\b"] * 150 + [cell]


def test_backslash_in_standard_quoting_is_literal(read_content):
    table = pd.DataFrame({"path": ["C:\\a,b\\", json.dumps({"a": 'x"y'})] * 3, "y": 1})
    pd.testing.assert_frame_equal(read_content(table.to_csv(index=False)), table)


@pytest.mark.parametrize(
    ("cell", "quoting", "expected"),
    [('"27\\" monitor"', "backslash", '27" monitor'), ('"see you', "none", '"see you')],
)
def test_late_quoting_error_names_option_that_works(
    read_content, monkeypatch, cell, quoting, expected
):
    monkeypatch.setattr(reading, "BLOCK_SIZE", 1_000)
    text = "message\tspam\n" + "hello\t0\n" * 200 + f"{cell}\t1\n" + "bye\t0\n" * 5
    with pytest.raises(InputError, match=f"quoting='{quoting}'"):
        read_content(text)
    table = read_content(text, quoting=quoting)
    assert (len(table), table["message"][200]) == (206, expected)


@pytest.mark.parametrize("text", ["Note: call back", "Source: web", "# 12", "Total"])
@pytest.mark.parametrize("other_cells", [",,,", ",31,,"])
def test_last_row_to_predict_is_not_a_footer(read_content, text, other_cells):
    content = "comment,age,pay,city\n" + "fine,45,2.5,Bonn\n" * 4 + text + other_cells + "\n"
    assert read_content(content, in_place=True)["comment"].tolist() == ["fine"] * 4 + [text]


@pytest.mark.parametrize("footer", ["Source: web\n", ",,,\nNote: a,,,\n", "Total,180,10,\n"])
def test_footer_below_rows_to_predict_is_skipped(read_content, footer):
    content = "comment,age,pay,city\n" + "fine,45,2.5,Bonn\n" * 4 + footer
    assert len(read_content(content, in_place=True)) == 4


def test_unsupported_zip_compression_raises(read_content):
    with ZipFile(buffer := BytesIO(), "w") as archive:
        archive.writestr("a.csv", PLAIN_CSV)
        archive.getinfo("a.csv").compress_type = 9  # Deflate64
    with pytest.raises(InputError, match=r"Deflate64.*Extract"):
        read_content(buffer.getvalue(), "a.csv.zip")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.db", b"SQLite format 3\0", "SQLite database, which is not supported"),
        ("a.avro", b"Obj\x01\0", "Avro file, which"),
        ("a.orc", b"ORC\0", "ORC file, which"),
        ("a.rds", gzip.compress(b"X\n"), "R data file, which"),
        ("a.tar.gz", gzip.compress(b"a,b\n"), "tar archive, which"),
        ("a.xls", b"<html><table>", "HTML file, which"),
        ("a.txt", b"<?xml version='1.0'?>", "XML file, which"),
        ("a.csv", gzip.compress(b"a,b\n"), "End its name with .gz"),
        ("a.csv", b"PK\x03\x04", "End its name with .xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_format_is_named(read_content, name, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content, name)
