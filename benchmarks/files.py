"""The command line on large files, from start to exit.

python benchmarks/files.py
"""

import os
import tempfile

import numpy as np
import pandas as pd
from PIL import Image
from report import best_seconds, print_table, run_command

from rpdask import read_table
from rpdask.datasets import make_paper_model


def write(name, n, p, copies=1):
    X, y = make_paper_model(3, n, p, random_state=0)
    text = pd.DataFrame(X.round(5)).add_prefix("g").assign(label=y).to_csv(index=False)
    with open(name, "w") as file:
        file.write(text)
        file.writelines([text.partition("\n")[2]] * (copies - 1))


def write_photo(name):
    rng = np.random.default_rng(0)
    patches = Image.fromarray(rng.integers(30, 220, (3, 4, 3), np.uint8)).resize((4000, 3000))
    Image.fromarray(np.asarray(patches) + rng.integers(0, 20, (3000, 4000, 3), np.uint8)).save(name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write("small.csv", 200, 100)
        write("wide.csv", 100, 20_000)
        write("tall.csv", 10_000, 100, 10)
        write("million.csv", 10_000, 100, 100)
        write_photo("photo.jpg")
        ratios = {
            name: best_seconds(lambda x=name: read_table(x), 3)
            / best_seconds(lambda x=name: pd.read_csv(x), 3)
            for name in ("wide.csv", "tall.csv")
        }
        print(f"Reading takes {ratios['wide.csv']:.2f} times bare pandas on 100 x 20,000,")
        print(f"and {ratios['tall.csv']:.2f} times on 100,000 x 100.")
        commands = {
            "`--help`": "--help",
            "`fit --base lda`, 100 x 20,000": "fit wide.csv --base lda --seed 1 -q -o wide.rpd",
            "`fit`, 100 x 20,000": "fit wide.csv --seed 1 -q -o wide.rpd",
            "`fit --base lda`, 200 x 100": "fit small.csv --base lda --seed 1 -q -o small.rpd",
            "`predict`, 1,000,000 x 100": "predict small.rpd million.csv -q -o out.csv",
            "`segment`, 12 megapixels": "segment photo.jpg --seed 1 -q -o out.png",
        }
        found = {name: run_command(*line.split()) for name, line in commands.items()}
        table = pd.DataFrame(found, ["seconds", "peak MB"]).T
        print_table("Commands, once compiled", table.round(2).astype({"peak MB": int}))
        for base in "lda", "knn", "auto":
            os.environ["NUMBA_CACHE_DIR"] = os.path.join(folder, base)
            seconds, _ = run_command(
                *f"fit small.csv --base {base} --seed 1 -q -o cold.rpd".split()
            )
            print(f"\nThe very first `fit --base {base}` takes {seconds:.0f} s.", end="")
        print()
