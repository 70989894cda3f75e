"""Files as users save and type them."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rpdask import read_table
from rpdask.execution import memory
from rpdask.tables.formats import delimited

VALUES = np.random.default_rng(0).normal(5, 2, (12, 3)).round(2)
LABELS = ["sain", "malade é"] * 6
FRAME = pd.DataFrame(VALUES, columns=["a", "b", "c"]).assign(label=LABELS)
CSV = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)
IDS = [f"s{i}" for i in range(12)]


@pytest.fixture
def read(folder):
    def write_and_read(content, *label, name="data.csv", **options):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(name, *label, **options)

    return write_and_read


def binary(write, **options):
    buffer = io.BytesIO()
    write(buffer, **options)
    return buffer.getvalue()


def with_cell(cell, row=4, column="b"):
    frame = FRAME.astype(object)
    frame.loc[row, column] = cell
    return frame.to_csv(index=False)


SAME = {
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "semicolons": FRAME.to_csv(index=False, sep=";"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "spaces": FRAME.to_csv(index=False, sep=" ").replace("\n", " \n  "),
    "spaces after commas": CSV.replace(",", ", "),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "CR": CSV.replace("\n", "\r"),
    "CRLF": CSV.replace("\n", "\r\n"),
    "no last line end": CSV.rstrip(),
    "Windows-1252": CSV.encode("cp1252"),
    "UTF-16": CSV.replace(",", "\t").encode("utf-16"),
    "titles": "Study 7\nExported,2026-01-05\n\n" + CSV,
    "padded titles": "Study 7,,,\n,,,\n" + CSV,
    "empty rows": CSV.replace("\n", "\n\n,,,\n", 3) + "\n \n",
    "trailing separators": CSV.replace("\n", ",\n"),
    "trailing separators in the data": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "label respelled": CSV.replace("label", " LABEL "),
    "label first": FRAME[["label", "a", "b", "c"]].to_csv(index=False),
    "write.csv": FRAME.set_axis(range(1, 13)).to_csv(quoting=2),
    "write.table": FRAME.set_axis(IDS).to_csv(sep=" ", index_label=False, quoting=2),
    "pandas index": FRAME.set_axis(range(24, 0, -2)).to_csv(),
    "row numbers with a name": FRAME.rename_axis("X").to_csv(),
    "rising serial numbers": FRAME.assign(code=np.arange(12) ** 2).to_csv(index=False),
    "GEO": '!Series_title\t"x"\n!Sample_title\ta\tb\tc\n!series_matrix_table_begin\n'
    + FRAME.to_csv(index=False, sep="\t")
    + "!series_matrix_table_end\n",
    "text ID": FRAME.assign(animal=IDS).to_csv(index=False),
    "numeric ID": FRAME.assign(PatientID=VALUES[:, 0]).to_csv(index=False),
}


@pytest.mark.parametrize("form", SAME)
def test_each_form_gives_the_clean_table(read, form):
    table = read(SAME[form], "label")
    pd.testing.assert_frame_equal(table.features, FRAME[["a", "b", "c"]])
    assert table.labels.tolist() == LABELS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.tsv.gz", gzip.compress(SAME["tabs"].encode())),
        ("data.xlsx", binary(FRAME.to_excel, startrow=2, startcol=1)),
        ("data.parquet", binary(FRAME.set_axis(pd.Index(VALUES[:, 0], name="tube")).to_parquet)),
    ],
    ids=["gzip", "excel", "parquet"],
)
def test_other_formats(read, name, content):
    table = read(content, name=name)
    np.testing.assert_array_equal(table.features, VALUES)
    assert table.labels.tolist() == LABELS


def test_arff(read):
    text = (
        "% note\n@relation r\n@attribute 'a b' numeric\n@attribute c {x,y, z}\n@attribute k {p,q}\n"
    )
    table = read(text + "@data\n1.5,x,p\n?,?,q\n", name="data.arff", encode=["c"])
    np.testing.assert_array_equal(table.numbers["a b"], [1.5, np.nan])
    assert table.words["c"].cat.codes.tolist() == [0, -1]
    assert table.labels.tolist() == ["p", "q"]


@pytest.mark.parametrize("label", [None, "last", "4", "-1"])
def test_no_header_loses_no_row(read, label):
    table = read(BODY, label)
    np.testing.assert_array_equal(table.features, VALUES)
    assert "no header" in table.notes[0]


@pytest.mark.parametrize("header", ["0,1,2,3", "400,402,404,class"])
def test_a_header_of_numbers(read, header):
    assert len(read(f"{header}\n{BODY}", "last")) == 12


def test_ids_stay_as_written(read):
    ids = ["007", "NA", "1e3", *IDS[3:]]
    assert read(FRAME.assign(id=ids).to_csv(index=False)).ids["id"].tolist() == ids


def test_text_columns_are_named_then_dropped_or_encoded(read):
    text = FRAME.assign(sex=["f", "M", "m"] * 4, dose=[f"{i} mg" for i in range(12)]).to_csv(
        index=False
    )
    with pytest.raises(
        ValueError, match=r"'sex' \(such as 'f'\), 'dose'.*drop='sex'.*encode='sex'"
    ):
        read(text)
    assert read(text, drop=["dose"], encode=["sex"]).words["sex"].tolist() == ["f", "M", "m"] * 4


@pytest.mark.parametrize("cell", ["", "NA", "NaN", "?", "#N/A", " na "])
def test_missing_cells(read, cell):
    assert np.argwhere(read(with_cell(cell)).features.isna()).tolist() == [[4, 1]]


@pytest.mark.parametrize(
    ("cell", "value"), [("1,234.5", 1234.5), ("\N{MINUS SIGN}2", -2), ("TRUE", 1)]
)
def test_numbers_as_spreadsheets_show_them(read, cell, value):
    assert read(with_cell(cell)).features.loc[4, "b"] == value


def test_labels_are_text_tidied_and_counted(read):
    labels = ["None", "01", "1", "", "NA", "Ill", "ill ", "ill", "None", "01", "1", "ill"]
    table = read(FRAME.assign(label=labels).to_csv(index=False))
    assert table.labels.tolist() == [
        "None",
        "01",
        "1",
        "ill",
        "ill",
        "ill",
        "None",
        "01",
        "1",
        "ill",
    ]
    np.testing.assert_array_equal(table.features, np.delete(VALUES, [3, 4], axis=0))
    assert table.notes[1:] == [
        "One class: 'ill' = 'Ill' = 'ill '.",
        "Left out 2 rows with no label.",
    ]


@pytest.mark.parametrize("header", [True, False])
def test_genes_in_rows_with_labels_in_a_second_file(read, header):
    genes = pd.DataFrame(VALUES.T, ["TP53", "7157", "TP53"], [f"X{i}.a" for i in range(12)])
    classes = pd.Series(LABELS, [f"{i}-a" for i in range(1, 13)], name="state")[::-1]
    classes.rename_axis("sample").to_csv("classes.csv", header=header)
    table = read(genes.to_csv(), genes_in_rows=True, labels_file="classes.csv")
    assert list(table.features) == ["TP53", "7157", "TP53 (copy 2)"]
    np.testing.assert_array_equal(table.features, VALUES[1:])
    assert table.labels.tolist() == LABELS[:11]
    assert "not in classes.csv: 'X0.a'" in table.notes[2]
    assert "not in the data: '12-a'" in table.notes[3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_cell("oops"), r"line 6, column 2 \('b'\) holds 'oops'"),
        ("Title\n\n" + with_cell("<0.01", 0), r"line 4, column 2 \('b'\) holds '<0.01'"),
        (with_cell("inf"), "line 6, column 2"),
        (CSV + "1,2\n", r"line 14 has 2 cells of 4: it ends before column 3 \('c'\)"),
        (CSV + "1,2,3,sain,4\n", "line 14 has 5 cells"),
        (CSV + '1,"2,3,sain\n', "line 14"),
        (
            'a,b,label\n"1,234",5,x\n"2,345",6,y\n',
            "'1,234' could have a decimal mark or a thousands",
        ),
        (CSV.replace("label", "state"), "name the column of classes with label"),
        (HEADER, "no rows"),
        ("", "no rows"),
        (binary(FRAME.to_excel), "not a text table"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "binary",
)
def test_faults_are_located(read, content, message):
    with pytest.raises(ValueError, match=f"^data.csv: .*{message}"):
        read(content)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.xlsx", "a.parquet", "a.arff"])
def test_a_damaged_file_is_named(read, name):
    with pytest.raises(ValueError, match=f"^{name}"):
        read(CSV, name=name)


def test_options_override_what_was_decided(read):
    text = "1,2,3\n" + FRAME.rename_axis("id").to_csv(sep=":", decimal=",")
    options = {"skip_rows": 1, "separator": ":", "decimal": ",", "id_column": False}
    table = read(text.encode("cp850"), encoding="cp850", **options)
    np.testing.assert_array_equal(table.features, np.c_[range(12), VALUES])
    assert table.labels.tolist() == LABELS


def test_a_table_too_large_for_memory_is_refused(read, monkeypatch):
    monkeypatch.setattr(memory, "tightest_limit", lambda: memory.Limit(100, "this test has"))
    with pytest.raises(ValueError, match=r"would take .* MB"):
        read(CSV)


def test_wavelengths_are_a_header(read):
    spectra = pd.DataFrame(np.c_[VALUES, VALUES], columns=range(400, 460, 10)).assign(
        species=LABELS
    )
    assert list(read(spectra.to_csv(index=False), "last").features)[:2] == ["400", "410"]


def test_whole_numbers_are_one_class_with_or_without_a_point(read):
    assert set(read(FRAME.assign(label=["1", "1", "1.0", "2"] * 3).to_csv()).labels) == {"1", "2"}


@pytest.mark.parametrize(
    "classes",
    [
        "sample,class,order\n1,ill,3\n2,ill,1\n3,well,2\n",
        '"class"\n"X1" "ill"\n"X2" "ill"\n"X3" "well"\n',
    ],
)
def test_labels_join_on_the_id_and_nothing_else(read, folder, classes):
    (folder / "classes.txt").write_text(classes)
    table = read(
        "gene,1,2,3\ng1,10,20,30\ng2,5,6,7\n", genes_in_rows=True, labels_file="classes.txt"
    )
    assert table.labels.tolist() == ["ill", "ill", "well"]


@pytest.mark.parametrize("unit", [" hours", "°C", "e-01 M"])
def test_amounts_with_units_are_no_id(read, unit):
    with pytest.raises(ValueError, match="text cannot be used as numbers: 'b'"):
        read(FRAME.assign(b=FRAME["b"].astype(str) + unit).to_csv(index=False))


def test_a_parquet_column_of_lists_is_named(read):
    with pytest.raises(ValueError, match="'b' \\(such as '\\(a list"):
        read(binary(FRAME.assign(b=[[1, 2]] * 12).to_parquet), name="data.parquet")


ODD_LINES = [
    *("", ",,,", " ", '"","","",""', "1,2,x", "1,2,3,x,", "1,2,3,x,4", "1,NA,,x", "1,2,oops,x"),
    *('1,2,3,"x\ny"', '1,"2",3,"x,y"', '1,2,3,"x', *["1.5,2,3,x"] * 12),
]


@settings(
    max_examples=150, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
@given(st.lists(st.sampled_from(ODD_LINES), max_size=8), st.sampled_from([1, 25, 10**6]))
def test_reading_in_bulk_is_reading_line_by_line(read, lines, size):
    def outcome():
        try:
            table = read(CSV + BODY * 30 + "\n".join(lines), "label")
        except ValueError as error:
            return str(error)
        return table.features.assign(label=table.labels).to_csv()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_FIRST_CHARACTERS", len(BODY) * 31)
        patch.setattr(delimited, "_LATER_CHARACTERS", size)
        patch.setattr(delimited, "_CHARACTERS_PER_COLUMN", 0)
        in_bulk = outcome()
        patch.setattr(delimited.Delimited, "_parse_if_plain", lambda *_: None)
        assert outcome() == in_bulk


@pytest.mark.parametrize(
    "ids",
    [
        [f"{i:04}" for i in range(480)],
        [f"x{i}" if i < 330 else f"{i:04}" for i in range(480)],
        ["NA", *(f"x{i}" for i in range(479))],
    ],
    ids=["leading zeros", "numbers after the first chunk", "NA"],
)
def test_an_id_that_is_found_by_its_cells_stays_as_written(read, monkeypatch, ids):
    monkeypatch.setattr(delimited, "_FIRST_CHARACTERS", 8000)
    monkeypatch.setattr(delimited, "_LATER_CHARACTERS", 500)
    monkeypatch.setattr(delimited, "_CHARACTERS_PER_COLUMN", 0)
    table = read(pd.concat([FRAME] * 40).assign(specimen=ids).to_csv(index=False))
    assert table.ids["specimen"].tolist() == ids
