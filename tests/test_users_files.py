"""Small files with the shapes of real ones, each of which stands for a kind."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rpdask import read_table

INPUTS = Path(__file__).parent / "fixtures" / "inputs"
SHEET = {"labels_file": "labels.csv"}
ROWS = {"genes_in_rows": True, **SHEET}
CLASSES = ["ill"] * 6 + ["well"] * 6
SAMPLES = [f"S{i:02}" for i in range(1, 13)]
GENES = [f"gene{x}" for x in "ABCDEFGH"]
F4 = ["f1", "f2", "f3", "f4"]
QUICK = "--base lda --blocks 10 --components 1 --seed 1"


@pytest.fixture(autouse=True)
def inputs(folder):
    shutil.copytree(INPUTS, folder, dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("name", "options", "features", "first"),
    [
        ("plain.csv", {}, F4, 10.0),
        ("id_number.csv", {}, F4, 9.25),
        ("id_barcode.csv", {}, F4, 6.55),
        ("label_row_numeric.csv", ROWS, GENES, 9.04),
        ("label_row_text.csv", ROWS, GENES, 55),
        ("label_row_text.csv", {"genes_in_rows": True, "label": "Label"}, GENES, 55),
        ("geo_labels_inside.txt", {"label": "state"}, [f"p{i}_at" for i in range(8)], 7.63),
        ("summary_rows_htseq.tsv", ROWS, GENES, 48),
        ("featurecounts.txt", ROWS, GENES, 48),
        ("featurecounts.txt", SHEET, GENES, 48),
        ("gct.gct", {"labels_file": "gct.cls"}, GENES, 54),
        ("maxquant.txt", SHEET, [f"P{i}X;Q{i}Y" for i in range(12)], 8658216),
        ("maxquant.txt", {**ROWS, "columns": "Intensity *"}, None, 8284815),
        ("spectra_in_columns_indexed.csv", ROWS, [f"{900.5 + 4 * i}" for i in range(10)], 9.74),
        ("units_row.csv", {"label": "state"}, ["glucose", "urea", "sodium", "iron"], 8.98),
        ("units_row.csv", {"label": "last"}, ["glucose", "urea", "sodium", "iron"], 8.98),
        ("orange_three_headers.tab", {"label": "last"}, F4, 8.66),
        ("orange_three_headers.tab", {}, F4, 8.66),
        ("wavelength_header_counts.csv", {"label": "last"}, [*map(str, range(700, 921, 20))], 2910),
        ("no_header_all_text.csv", {"all_text": True}, None, "blue"),
        ("footer_mean.csv", {"label": "class", "labelled": False}, F4, 10.94),
        ("merged_labels.xlsx", {}, F4, 10.94),
        ("arff_nominal.arff", {}, ["f2", "colour"], 8.27),
        ("below_lod.csv", {"missing": ["<*", "n.d."]}, F4, 10.69),
        ("spectronaut_filtered.csv", {"missing": ["filtered"]}, F4, 10.54),
        ("percent.csv", {}, F4, 9.08),
    ],
)
def test_twelve_samples_are_read(name, options, features, first):
    table = read_table(name, **options)
    assert table.labels.tolist() == CLASSES
    assert features in (None, list(table.features))
    assert table.features.iloc[0, 0] == first
    assert (table.account["role"] == "sample").sum() == 12


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("unclosed_quote.csv", {"drop": "note"}, "line 10 opens a quote"),
        ("stray_quotes.tsv", {**ROWS, "drop": "note"}, "line 4 opens a quote"),
        ("group_cell_empty.csv", {"groups": "animal"}, r"no group.*line 5 \('S04'\)"),
        ("far_stray_cell.xlsx", {}, "cell CV1000000"),
        ("genes_in_rows.csv", {}, "genes_in_rows=True"),
        ("genes_in_rows.csv", SHEET, "genes_in_rows=True"),
        ("libsvm.txt", {}, "LIBSVM"),
        ("arff_string_only.arff", {}, "no feature columns, only 'text'.*Free text"),
        ("below_lod.csv", {}, "line 3, column 4.*'<LOD'.*missing='<LOD'"),
    ],
)
def test_the_cause_is_named(name, options, message):
    with pytest.raises(ValueError, match=f"^{name}|^labels.csv") as caught:
        read_table(name, **options)
    assert caught.match(message)
    assert "--" not in str(caught.value)


def test_a_sheet_joins_on_its_row_names_and_rival_columns_are_a_question():
    options = {"genes_in_rows": True, "labels_file": "matched_pairs.sheet.csv"}
    assert read_table("matched_pairs.csv", **options).labels.tolist() == ["case", "ctl"] * 4
    sheet = Path("matched_pairs.sheet.csv")
    sheet.write_text(sheet.read_text().replace('""', "tube"))
    with pytest.raises(ValueError, match=r"'tube' and 'matched_id'.*labels_id"):
        read_table("matched_pairs.csv", **options)
    assert read_table("matched_pairs.csv", labels_id="tube", **options).labels[0] == "case"


@pytest.mark.parametrize("given", [(), ("--id", "Protein IDs")])
def test_genes_are_not_named_by_a_later_column(run, given):
    name = "genes_named_by_row_number"
    run(f"fit {name}.train.tsv --genes-in-rows --labels labels.csv {QUICK} -o m.rpd", *given)
    found = pd.read_csv(
        io.StringIO(run(f"predict m.rpd {name}.new.tsv --genes-in-rows", *given).stdout)
    )
    assert found["prediction"].tolist() == CLASSES
    assert found["id"].tolist() == SAMPLES


def test_a_subject_in_the_sheet_groups_the_folds(run):
    name = "subject_in_labels_file"
    line = f"evaluate {name}.csv --labels {name}.labels.csv --base knn --blocks 20 --block-size 5"
    line += " --seed 1 --json"
    assert run(line).stdout == run(f"{line} --groups subject").stdout
    assert json.loads(run(line).stdout)["error"]["estimate"] > 0.3
    assert json.loads(run(f"{line} --groups none").stdout)["error"]["estimate"] < 0.15


def test_fewer_groups_than_folds_leave_one_out(run):
    line = f"evaluate fewer_groups_than_folds.csv {QUICK}"
    assert "4-fold" in run(f"{line} --groups animal").stdout
    assert "4-fold" in run(line).stdout
    assert (
        "4 groups cannot fill 5 folds. Lower --folds" in run(f"{line} --folds 5", status=1).stderr
    )


def test_a_typed_number_is_never_parsed_again():
    assert read_table("numbers_beside_text.xlsx").numbers.to_numpy().tolist() == [
        [1.234, 1.5],
        [2.345, 2],
    ]


def test_whole_numbers_that_alone_separate_the_classes_are_a_question():
    Path("tubes.csv").write_text(Path("id_barcode.csv").read_text().replace("Barcode", "tube"))
    with pytest.raises(ValueError, match="id_column='tube' if it is one, or keep='tube'"):
        read_table("tubes.csv")
    assert list(read_table("tubes.csv", id_column="tube").features) == F4
    assert list(read_table("tubes.csv", keep="tube").features) == ["tube", *F4]


@pytest.mark.parametrize("classes", ["ab", "12"])
@pytest.mark.parametrize("place", [0, 1, 9])
def test_a_row_of_classes_may_stand_anywhere(classes, place):
    lines = Path("genes_in_rows.csv").read_text().splitlines()
    labels = np.repeat(list(classes), 6).tolist()
    lines.insert(place, ",".join(["Status", *labels]))
    Path("genes.csv").write_text("\n".join(lines))
    table = read_table("genes.csv", "Status", genes_in_rows=True)
    assert (table.labels.tolist(), table.ids["id"].tolist()) == (labels, SAMPLES)
    assert list(table.features) == GENES


def test_the_genes_may_be_named_in_the_last_column():
    pd.read_csv("genes_in_rows.csv").iloc[:, ::-1].to_csv("genes.csv", index=False)
    table = read_table("genes.csv", **ROWS)
    assert (list(table.features), len(table)) == (GENES, 12)


def test_accents_are_one_class_however_they_are_encoded():
    Path("rows.csv").write_text("a,label\n1,\xe9\n2,\xe9\n3,e\u0301\n4,x\n", encoding="utf-8")
    assert read_table("rows.csv").labels.tolist() == ["\xe9"] * 3 + ["x"]


def test_plink():
    table = read_table("plink.raw", "PHENOTYPE")
    assert list(table.ids) == ["FID", "IID", "PAT", "MAT"]
    assert table.labels.tolist() == ["2"] * 5 + ["1"] * 5
    assert table.groups is None


def test_htseq_without_a_header_loses_no_gene():
    table = read_table("htseq_no_header.tsv", labelled=False)
    assert list(table.features) == GENES
    assert "Left out 5 rows of reads that no gene was given: '__no_feature'" in table.notes[1]


def test_parquet_ids_are_as_stored():
    assert read_table("range_index.parquet").ids["patient"].tolist() == ["101", "102", "103"]
    ids = read_table("long_ids.parquet", id_column="g").ids["g"]
    assert ids.tolist() == [*(str(2**60 + i) for i in (1, 2, 3)), ""]


def test_parquet_folders_and_names():
    frame = pd.read_csv("plain.csv")
    frame.to_parquet("parts", partition_cols=["class"])
    frame.to_parquet("x.parquet.gzip", compression="gzip")
    for name in "parts", "x.parquet.gzip":
        table = read_table(name)
        np.testing.assert_array_equal(table.features, frame[F4])
        assert table.labels.tolist() == CLASSES


def test_notes_over_lines_and_a_very_long_cell():
    table = read_table("notes_over_lines.csv", drop="notes")
    assert table.features["a"].tolist() == [0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 0.5]
    assert table.features.shape == (8, 2)
    pd.read_csv("plain.csv").assign(note="a" * 140_000).to_csv("long.csv", index=False)
    assert read_table("long.csv", drop="note").features.shape == (12, 4)


def test_arff_as_weka_reads_it():
    assert read_table("arff_brace.arff").labels.tolist() == ["low"] * 6 + ["high"] * 6
    table = read_table("names_with_date.arff")
    assert list(table.features) == ["start date of trial", "visit date 1", "visit date 2"]
    assert table.numbers.to_numpy().tolist() == [[1, 2, 3], [3, 1, 2], [2, 2, 1]]
    assert table.labels.tolist() == ["AA", "Aa", "NA"]
    header = "@relation r\n@attribute a real\n@attribute b real\n@attribute c {'x, y',z}\n@data\n"
    Path("sparse.arff").write_text(header + "{1 2.5}\n{0 ?, 2 z}\n")
    table = read_table("sparse.arff")
    np.testing.assert_array_equal(table.numbers, [[0, 2.5], [np.nan, 0]])
    assert table.labels.tolist() == ["x, y", "z"]


def test_a_percentage_is_the_number_that_a_workbook_holds():
    assert read_table("percent.csv").numbers["f2"][0] == pytest.approx(0.174)


def test_zero_as_missing_leaves_ids_and_classes_alone():
    Path("zeros.csv").write_text("id,a,label\n0,0,0\n1,2.5,1\n2,0.0,0\n")
    table = read_table("zeros.csv", missing="0")
    np.testing.assert_array_equal(table.numbers["a"], [np.nan, 2.5, np.nan])
    assert (table.ids["id"].tolist(), table.labels.tolist()) == (["0", "1", "2"], ["0", "1", "0"])


def test_a_model_remembers_the_words_for_missing(run):
    frame = pd.read_csv("plain.csv")
    frame.assign(f1=frame["f1"].mask(frame.index < 2, -999)).to_csv("coded.csv", index=False)
    run(f"fit coded.csv --missing -999 {QUICK} -o m.rpd")
    assert "Filled 2 missing cells" in run("predict m.rpd coded.csv").stderr


def test_wavelengths_match_however_they_are_written(run):
    run(f"fit wavelength_header.csv --label type {QUICK} -o m.rpd")
    found = pd.read_csv(io.StringIO(run("predict m.rpd wavelength_header_new.csv").stdout))
    same = pd.read_csv(io.StringIO(run("predict m.rpd wavelength_header.csv").stdout))
    pd.testing.assert_frame_equal(found.drop(columns="sample"), same)


def test_a_test_file_may_have_its_own_sheet_and_lack_features(run):
    pd.read_csv("plain.csv").drop(columns=["class", "f4"]).to_csv("test.csv", index=False)
    line = f"evaluate plain.csv --test test.csv {QUICK}"
    assert "--fill-absent" in run(line, status=1).stderr
    assert "--test-labels" in run(f"{line} --fill-absent", status=1).stderr
    assert "12 test rows" in run(f"{line} --fill-absent --test-labels labels.csv").stdout


def test_a_file_named_like_an_argument_keeps_its_name(run):
    shutil.copy("below_lod.csv", "n_blocks.csv")
    message = run("fit n_blocks.csv -o m.rpd", status=1).stderr
    assert message.startswith("Error: n_blocks.csv: line 3")
    assert "--missing" in message


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_names_the_file(run):
    run(f"fit plain.csv {QUICK} -o m.rpd")
    for line in f"fit plain.csv {QUICK} -o", "predict m.rpd plain.csv -o":
        assert "/dev/full: No space left" in run(f"{line} /dev/full", status=1).stderr


BODY = "g1\t1\t5\ng2\t7\t3\ng3\t4\t4\n"
READS = "N_unmapped\t9\t9\nN_multimapping\t9\t9\nN_noFeature\t9\t9\nN_ambiguous\t9\t9\n"


@pytest.mark.parametrize(
    "text",
    [
        "# Constructed from biom file\n#OTU ID\tA\tB\ttaxonomy\n"
        + BODY.replace("\n", "\tk__x; p\n"),
        "#mpa_v30\nclade_name\tNCBI_tax_id\tA\tB\ng1\t2\t1\t5\ng2\t2|9\t7\t3\ng3\t3\t4\t4\n",
        "#1.3\n3\t2\t1\t1\nid\tsize\tA\tB\ndose\tna\t1\t2\ng1\t9\t1\t5\ng2\t8\t7\t3\ng3\t7\t4\t4\n",
        "gene\tA\tB\n" + READS + BODY,
        READS + BODY,
    ],
    ids=["QIIME 2", "MetaPhlAn", "GCT 1.3", "STAR", "STAR with no header"],
)
def test_formats_that_announce_themselves(text):
    Path("counts.tsv").write_text(text)
    table = read_table("counts.tsv", labelled=False)
    assert table.numbers.to_dict("list") == {"g1": [1, 5], "g2": [7, 3], "g3": [4, 4]}


def test_qiime_metadata_is_a_sample_sheet():
    Path("counts.tsv").write_text("#OTU ID\tA\tB\n" + BODY)
    Path("meta.tsv").write_text("sample-id\tsite\n#q2:types\tcategorical\nB\tgut\nA\tskin\n")
    assert read_table("counts.tsv", labels_file="meta.tsv").labels.tolist() == ["skin", "gut"]
