"""Does the thesis's DenseNet gain more from more data than an SVM on the same word vectors?

python scripts/learning_curves.py CORPUS VECTORS SCRATCH
"""

import sys
from dataclasses import replace

import torch

from textnets.config.recipes import load_settings
from textnets.corpus.manifest import Corpus
from textnets.evaluation.outcomes import outcomes_of
from textnets.io.storage import Location
from textnets.training.job import Job, best_model
from textnets.training.run_folder import RunFolder
from textnets.training.worker_group import WorkerGroup

FRACTIONS, TEST_ROWS, BATCH = (0.03, 0.1, 0.3, 1), 10_000, 64
UNTIL_NO_GAIN = {"train.epochs": 500, "train.patience": 3, "train.min_gain": 0.003}
RECIPES = {
    "svm": {},
    "densenet": {
        **{"model.blocks": 3, "model.layers": 2, "model.growth_rate": 12},
        **{"train.optimizer": "adam", "train.lr": 3e-3, "train.schedule": "constant"},
    },
}


def train(job: Job, folder: RunFolder) -> int:
    return list(job.run(folder, WorkerGroup(torch.device("cpu"))))[-1].step


def main(corpus: Corpus, vectors: str, scratch: Location) -> None:
    tests = [row for batch in corpus.record_batches("test", TEST_ROWS) for row in batch]
    for fraction in FRACTIONS:
        rows = round(fraction * corpus.rows("train"))
        shared = UNTIL_NO_GAIN | {
            "features.kind": "word2vec",
            "features.vectors": vectors,
            "train.data_fraction": fraction,
            "train.batch_size": BATCH,
            "train.checkpoint_every": min(max(rows // BATCH, 100), 500),
        }
        for name, own in RECIPES.items():
            job = Job.of(settings := load_settings(name, shared | own), corpus, scratch)
            folder = RunFolder.new(scratch, name, kind="train", **job.record(scratch))
            steps = train(job, folder)
            if name == "densenet":  # and then a little further, as the rate falls to zero
                end = {"schedule": "linear", "patience": None, "max_steps": steps * 6 // 5}
                falling = replace(settings, train=replace(settings.train, **end))
                steps = train(replace(job, settings=falling), folder)
            outcomes = outcomes_of(best_model(folder), tests)
            accuracy = sum(outcome.is_right for outcome in outcomes) / len(outcomes)
            print(f"{rows:7,} rows  {name:8}  {steps * BATCH / rows:5.1f} passes  {accuracy:.3f}")


if __name__ == "__main__":
    main(Corpus.open(sys.argv[1]), sys.argv[2], Location.of(sys.argv[3]))
