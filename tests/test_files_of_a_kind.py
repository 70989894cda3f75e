"""Variations on users' files that could be read wrongly with no error."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rpdask import read_table

SAMPLES = [f"S{i:02}" for i in range(1, 31)]
CLASSES = ["ill"] * 15 + ["well"] * 15
SUBJECTS = np.repeat(np.arange(10), 3)
GENES = [f"gene{x}" for x in "ABCDEF"]
VALUES = pd.DataFrame(np.random.default_rng(0).normal(9, 2, (30, 6)).round(2), columns=GENES)
COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(50, (6, 30)), columns=SAMPLES)
ROWS = {"genes_in_rows": True, "labels_file": "sheet.csv"}


@pytest.fixture(autouse=True)
def sheet(folder):
    write_sheet(sample=SAMPLES)


def write_sheet(**columns):
    pd.DataFrame({**columns, "state": CLASSES}).to_csv("sheet.csv", index=False)


def write_samples(labelled=True, **columns):
    frame = pd.concat([pd.DataFrame(columns), VALUES], axis=1)
    (frame.assign(label=CLASSES) if labelled else frame).to_csv("data.csv", index=False)
    return "data.csv"


def write_genes(before, after=(), counts=COUNTS, separator="\t"):
    frame = pd.concat([pd.DataFrame(before), counts, pd.DataFrame(dict(after))], axis=1)
    frame.to_csv("data.txt", sep=separator, index=False)
    return "data.txt"


def assert_counts(table, genes=GENES, counts=COUNTS):
    assert list(table.features) == genes
    np.testing.assert_array_equal(table.features, counts[: len(genes)].T)


def assert_subjects(table):
    assert pd.factorize(table.groups)[0].tolist() == SUBJECTS.tolist()


@pytest.mark.parametrize(("separator", "n_exons"), [("\t", [9] * 6), (",", [1, 5, 30, 12, 7, 9])])
def test_lists_of_exons_are_not_taken_for_columns(separator, n_exons):
    places = [";".join(["100"] * n) for n in n_exons]
    before = {"Geneid": GENES, "Chr": places, "Start": places, "End": places}
    few = COUNTS.iloc[:, :4]
    path = write_genes({**before, "Strand": "+", "Length": 9}, counts=few, separator=separator)
    assert_counts(read_table(path, labelled=False), counts=few)


def test_lists_of_taxa_are_not_taken_for_columns():
    few = COUNTS.iloc[:, :2]
    path = write_genes({"clade_name": GENES, "NCBI_tax_id": "2|976|200|171|815|816"}, counts=few)
    assert_counts(read_table(path, labelled=False), counts=few)


def test_the_names_of_stars_alignments_join_a_sheet():
    counts = COUNTS.add_suffix("Aligned.sortedByCoord.out.bam")
    table = read_table(write_genes({"gene": GENES}, counts=counts), **ROWS)
    assert table.labels.tolist() == CLASSES


@pytest.mark.parametrize("space", " .")
def test_maxquant_loses_its_decoys_and_contaminants(space):
    proteins = [*GENES[:3], "CON__P3;P3", "REV__P1", "CON__P2"]
    counts = COUNTS.add_prefix(f"LFQ{space}intensity{space}")
    path = write_genes({f"Protein{space}IDs": proteins}, counts=counts)
    table = read_table(path, labels_file="sheet.csv")
    assert_counts(table, proteins[:4])
    assert "Left out 2 rows of decoys and contaminants: 'REV__P1', 'CON__P2'." in table.notes
    assert list(read_table(path, labels_file="sheet.csv", keep="CON__*").features)[4:] == [
        "CON__P2"
    ]


def test_oranges_header_of_one_line():
    Path("o.tab").write_text(
        "mS#name\ti#batch\tD#kind\tC#dose\tage\tcD#state\nx\t1\t2\t0.5\t7\till\ny\t2\t1\t1.5\t8\tok\n"
    )
    for label in None, "state", "cD#state":
        table = read_table("o.tab", label)
        assert table.features.to_dict("list") == {
            "dose": [0.5, 1.5],
            "age": [7, 8],
            "kind": ["2", "1"],
        }
        assert table.labels.tolist() == ["ill", "ok"]
        assert table.ids["name"].tolist() == ["x", "y"]


def test_genes_are_not_named_by_a_column_of_few_values():
    assert_counts(read_table(write_genes({"chr": ["chr1", "chr2"] * 3, "gene": GENES}), **ROWS))


def test_statistics_beside_the_samples_are_no_samples():
    after = dict.fromkeys(["Total", "baseMean", "log2FoldChange", "P.Value", "padj"], range(6))
    path = write_genes({"gene": GENES}, after)
    assert_counts(read_table(path, genes_in_rows=True, labelled=False))


def test_a_row_of_words_below_the_genes_describes_the_samples():
    path = Path(write_genes({"gene": GENES}))
    path.write_text(path.read_text() + "\t".join(["Sex", *"MF" * 15]) + "\n")
    table = read_table(path, **ROWS)
    assert_counts(table)
    assert table.annotations["Sex"].tolist() == [*"MF" * 15]


def test_comments_in_a_sheet_are_skipped():
    header, *lines = Path("sheet.csv").read_text().splitlines()
    Path("sheet.csv").write_text("\n".join([header, "#first visit", *lines, "# the end"]))
    assert read_table(write_genes({"gene": GENES}), **ROWS).labels.tolist() == CLASSES


def test_classes_with_spaces_in_a_cls_file():
    cells = ["B cell"] * 15 + ["T cell"] * 15
    Path("c.cls").write_text("30\t2\t1\n#\tB cell\tT cell\n" + "\t".join(cells))
    table = read_table(write_genes({"gene": GENES}), genes_in_rows=True, labels_file="c.cls")
    assert table.labels.tolist() == cells


def test_numbers_under_any_name_may_be_the_key_of_a_sheet():
    codes = np.arange(101, 131)
    write_sheet(matched_id=np.roll(codes, 15), code=codes)
    path = write_samples(labelled=False, patient=codes)
    with pytest.raises(ValueError, match="'matched_id' and 'code' would give"):
        read_table(path, "state", labels_file="sheet.csv")
    table = read_table(path, "state", labels_file="sheet.csv", labels_id="code")
    assert table.labels.tolist() == CLASSES


def test_a_run_order_does_not_rival_a_key_that_both_files_name():
    write_sheet(id=range(1, 31), order=range(30, 0, -1))
    path = write_samples(labelled=False, id=range(1, 31))
    assert read_table(path, "state", labels_file="sheet.csv").labels.tolist() == CLASSES


@pytest.mark.parametrize("name", ["SUBJID", "USUBJID", "PTID", "RatID", "volunteer"])
def test_other_names_of_a_subject(name):
    assert_subjects(read_table(write_samples(**{name: SUBJECTS})))


def test_plates_do_not_split_a_subject():
    assert_subjects(read_table(write_samples(patient=SUBJECTS, plate_id=np.arange(30) % 6)))


@pytest.mark.parametrize("groups", [None, "sample"])
@pytest.mark.parametrize("form", ["{}_{}", "M{}-rep{}", "M{}Rep{}", "P{}.{}", "P{0}{2}"])
def test_replicates_that_only_the_end_of_an_id_shows(form, groups):
    ids = [form.format(i // 3, i % 3 + 1, "abc"[i % 3]) for i in range(30)]
    assert_subjects(read_table(write_samples(sample=ids), groups=groups))
    assert read_table("data.csv", groups=False).groups is None


@pytest.mark.parametrize(
    "ids",
    [
        [f"{label}_rep{i % 15}" for i, label in enumerate(CLASSES)],
        [f"sample_{i}" for i in range(30)],
        [f"2020-{i % 10 + 1:02}-{i // 10 + 1:02}" for i in range(30)],
    ],
)
def test_other_numbered_ids_are_no_replicates(ids):
    assert read_table(write_samples(sample=ids)).groups is None


def test_numbers_that_repeat_as_subjects_do_are_a_question():
    path = write_samples(cow=SUBJECTS * 7)
    with pytest.raises(ValueError, match=r"groups='cow' if it is one, or keep='cow'"):
        read_table(path)
    assert_subjects(read_table(path, groups="cow"))
    assert "cow" in read_table(path, keep="cow").features
    assert "dose" in read_table(write_samples(dose=np.arange(30) % 10)).features


def test_a_sheets_column_that_repeats_as_subjects_do_is_named():
    write_sheet(sample=SAMPLES, cow=SUBJECTS)
    assert read_table(write_genes({"gene": GENES}), "state", **ROWS).notes[-1].startswith("'cow'")


def test_an_id_with_an_empty_cell_is_still_a_question():
    path = write_samples(record=[*range(514, 499, -1), None, *range(913, 899, -1)])
    with pytest.raises(ValueError, match="'record' holds distinct whole numbers"):
        read_table(path)


def test_a_column_that_only_numbers_the_classes_is_no_feature():
    path = write_samples(dx=[1] * 15 + [0] * 15)
    assert list(read_table(path).features) == GENES
    assert list(read_table(path, keep="dx").features) == ["dx", *GENES]


def test_a_repeated_header_is_named():
    path = Path(write_samples(sample=SAMPLES))
    path.write_text(path.read_text() * 2)
    with pytest.raises(ValueError, match="line 32 repeats the header"):
        read_table(path)


@pytest.mark.parametrize(
    "numbers",
    [{"": [0, 1, 3, 4, 8, 9]}, {"id": [5, 2, 0, 1, 4, 3]}, {"X.1": range(6), "X": range(1, 7)}],
)
def test_genes_are_not_named_by_sorted_or_filtered_row_numbers(numbers):
    path = write_genes({**numbers, "Majority": GENES})
    assert_counts(read_table(path, genes_in_rows=True, labelled=False))


def test_numbers_under_a_genes_heading_name_the_genes():
    path = write_genes({"GeneID": [7, 2, 30, 11, 9, 84], "Symbol": GENES})
    assert_counts(read_table(path, **ROWS), ["7", "2", "30", "11", "9", "84"])


def test_a_test_file_has_its_classes_in_the_same_row(run):
    header, *lines = Path(write_genes({"gene": GENES})).read_text().splitlines()
    Path("data.txt").write_text("\n".join([header, "\t".join(["Muscle loss", *CLASSES]), *lines]))
    line = "evaluate data.txt --genes-in-rows --test data.txt --base lda --blocks 5 --json"
    assert json.loads(run(line).stdout)["rows"] == 30


def test_subjects_that_the_test_file_shares_are_named(run):
    Path(write_samples(patient=SUBJECTS + 8)).rename("test.csv")
    result = run("evaluate --base lda --blocks 5 --test test.csv", write_samples(patient=SUBJECTS))
    assert "share values of 'patient': '8', '9'." in result.stderr


def test_a_subject_that_is_named_only_in_its_first_row_is_an_error():
    path = write_samples(animal=["" if i % 3 else f"m{i}" for i in range(30)])
    with pytest.raises(ValueError, match="'animal' is empty in many rows"):
        read_table(path)
    assert len(read_table(path, groups=False)) == 30


@pytest.mark.parametrize("mean", ["Mean", "Average (ill)"])
def test_the_means_of_a_class_are_no_samples(mean):
    path = Path(write_samples(sample=SAMPLES))
    summaries = f"{mean},1,2,3,4,5,6,ill\nSD,1,1,1,1,1,1,ill\n"
    path.write_text(path.read_text().replace("S16", summaries + "S16"))
    assert read_table(path).ids["sample"].tolist() == SAMPLES
