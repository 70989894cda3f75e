"""The manual's `rpdask` commands run as they are written, on small files of the same names.

Those that need SLURM run in test_clusters.py and test_cells_on_clusters.py.
"""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cell_data import draw_cells, write_anndata
from PIL import Image
from samples import blobs

ROOT = Path(__file__).parents[1]


def commands_of(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("rpdask ")]
    return [words[1:] for words in commands if "--cluster" not in words]


PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if commands_of(page)
]


@pytest.fixture
def _files(folder):
    X, y = blobs(40, 24, gap=4)
    names = np.array(["BCR/ABL", "NEG"])[y]
    rows = pd.DataFrame(X, [f"S{i}" for i in range(40)]).add_prefix("gene").rename_axis("sample")
    rows.to_csv("new.csv")
    rows.assign(diagnosis=names).to_csv("samples.csv")
    rows.assign(octane=X[:, 0] + y).to_csv("spectra.csv")
    labelled = rows.assign(**{"class": names})
    labelled[:25].to_csv("train.csv")
    labelled[25:].to_csv("test.csv")
    labelled.assign(animal=np.arange(40) // 4).to_csv("mice.csv")
    for name in "genes.tsv", "arrays.tsv.gz":
        rows.T.rename_axis("gene").to_csv(name, sep="\t")
    pd.DataFrame({"mol.biol": names}, rows.index).to_csv("sheet.csv")
    votes = "\n".join(f"{'yn'[g]},{'yn'[g ^ (i < 4)]},{'ab'[g]}" for i, g in enumerate(y))
    header = "@relation v\n@attribute p {y,n}\n@attribute q {y,n}\n@attribute Class {a,b}\n@data\n"
    Path("vote.arff").write_text(header + votes)
    pixels = np.random.default_rng(0).integers(0, 255, (20, 20, 3), np.uint8)
    Image.fromarray(pixels).save("photo.jpg")
    for seed, name in enumerate(["atlas.h5ad", "new.h5ad"]):
        counts, types = draw_cells(120, seed)
        write_anndata(name, counts, {"cell_type": types})


@pytest.mark.usefixtures("_files")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_of_a_page_run(page, run):
    for words in commands_of(page):
        is_slow = words[0] == "evaluate"
        result = run("", *words, *(["--repeats", "1", "--blocks", "20"] if is_slow else []))
        outputs = [
            words[i + 1] for i, word in enumerate(words) if word in ("-o", "--report", "--save")
        ]
        assert result.stdout or outputs
        assert [name for name in outputs if not Path(name).exists()] == []
