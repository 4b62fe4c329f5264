"""Scores themes against people's labels of complaints, and checks that they are stable and real.

python scripts/score_themes.py FOLDER [MODEL] [--seeds 3] [--shuffles 0]

FOLDER holds CEBaB (Abraham et al. 2022) as train.csv and test.csv, each with `id`, `text` and
`rating`. Its complaints.csv has `id` and a column for each subject: 1 if the text complains of
that subject, 0 if not, and blank if nobody knows. The search never sees that file.
"""

import argparse
import itertools
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import textnets

SAME_TEXTS = 0.5  # the correlation at which two themes count as counterparts


def complaints_in(texts: pd.DataFrame, model: str | None, seed: int) -> pd.DataFrame:
    """Returns a column for each confirmed complaint that does not restate the rating."""
    with tempfile.TemporaryDirectory() as folder:
        texts[["text", "rating"]].to_csv(file := Path(folder, "texts.csv"), index=False)
        result = textnets.themes(model, file, Path(folder, "out"), seed=seed)
        tags = pd.read_csv(result["table"], keep_default_na=False)["themes"].str.split("; ")
    names = [
        theme["name"]
        for theme in result["themes"]
        if theme["confirmed"] and theme["effect"] < 0 and not theme["restates_rating"]
    ]
    has = pd.DataFrame({name: [name in own for own in tags] for name in names}, texts.index)
    has.attrs["confirmed"] = sum(theme["confirmed"] for theme in result["themes"])
    return has


def f1_scores(has: pd.DataFrame, truth: pd.DataFrame, is_test: pd.Series) -> pd.Series:
    """Each theme stands for the subject that it correlates with best in the training file."""
    subjects = {name: truth[~is_test].corrwith(has[name][~is_test]).idxmax() for name in has}

    def f1(subject: str) -> float:
        known = is_test & truth[subject].notna()
        said = has.loc[known, [name for name in has if subjects[name] == subject]].any(axis=1)
        true = truth.loc[known, subject] == 1
        return 2 * (said & true).sum() / (said.sum() + true.sum())

    return pd.Series({subject: f1(subject) for subject in truth})


def share_with_counterpart(first: pd.DataFrame, second: pd.DataFrame) -> float:
    return float(np.mean([second.corrwith(first[name]).max() >= SAME_TEXTS for name in first]))


def main(folder: Path, model: str | None, seeds: int, shuffles: int) -> None:
    parts = {
        name: pd.read_csv(folder / f"{name}.csv", dtype={"id": str}) for name in ("train", "test")
    }
    texts = pd.concat(part.assign(part=name) for name, part in parts.items()).set_index("id")
    truth = pd.read_csv(folder / "complaints.csv", dtype={"id": str}).set_index("id")
    runs = [complaints_in(texts, model, seed) for seed in range(seeds)]
    scores = pd.DataFrame(
        f1_scores(has, truth.loc[texts.index], texts["part"] == "test") for has in runs
    )
    print(scores.assign(complaints=[has.shape[1] for has in runs]).round(3))
    print(f"Mean F1: {scores.to_numpy().mean():.3f}")
    if shares := [share_with_counterpart(*pair) for pair in itertools.permutations(runs, 2)]:
        print(f"Complaints with a counterpart under another seed: {np.mean(shares):.0%}")
    if shuffles:
        stars = (np.random.default_rng(n).permutation(texts["rating"]) for n in range(shuffles))
        found = [
            complaints_in(texts.assign(rating=own), model, 0).attrs["confirmed"] for own in stars
        ]
        print(
            f"Runs on shuffled stars that confirm anything: {np.count_nonzero(found)} of {shuffles}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model", nargs="?")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--shuffles", type=int, default=0)
    with tempfile.TemporaryDirectory() as home:  # The trial runs stay out of the user's registry.
        os.environ["TEXTNETS_HOME"] = home
        main(**vars(parser.parse_args()))
