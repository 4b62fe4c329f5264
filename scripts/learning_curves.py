"""Does the thesis's DenseNet gain more from more data than an SVM on the same word vectors?

python scripts/learning_curves.py CORPUS VECTORS SCRATCH [FRACTION...]
"""

import sys

import numpy as np
import torch
from sklearn.svm import LinearSVC

from textnets.config.spaces import Space
from textnets.corpus.manifest import Corpus
from textnets.evaluation.outcomes import outcomes_of
from textnets.features.cache import FeatureSet
from textnets.features.fitting.shards import map_here
from textnets.features.ragged import FeatureColumns, take_rows
from textnets.io.rows import Row
from textnets.io.storage import Location
from textnets.registry.opening import open_source
from textnets.runs.best_model import best_model
from textnets.runs.life import running
from textnets.runs.workspace import RunRequest, Workspace, resolve_request
from textnets.training.job import Job
from textnets.training.worker_group import WorkerGroup

FRACTIONS, TEST_ROWS, BATCH, COSTS, LEAST_GAIN = (0.03, 0.1, 0.3, 1), 10_000, 64, (0.1, 1), 0.005
SMALL_DENSENET = {
    **{"features.kind": "word2vec", "model.blocks": 3, "model.layers": 2, "model.growth_rate": 12},
    **{"train.optimizer": "adam", "train.lr": 3e-3, "train.schedule": "linear"},
    **{"train.batch_size": BATCH, "train.epochs": 2, "train.checkpoint_every": 10**9},
}


def densenet(job: Job, tests: list[Row], workspace: Workspace) -> float:
    """One run, extended to twice its steps until that stops gaining. Validation says little
    before the rate falls."""
    folder = (run := workspace.run_of(job)).folder
    steps, scores = max(job.plan.steps, 500), [0.0]
    while len(scores) < 2 or scores[-1] - scores[-2] >= LEAST_GAIN:
        group = WorkerGroup(torch.device("cpu"))
        with running(folder, run.record):
            reports = list(job.with_steps(steps).run(folder.checkpoints, group))
        scores.append(reports[-1].metrics["val_accuracy"])
        print(f"  {steps:,} steps: {scores[-1]:.3f} on validation")
        steps *= 2
    return np.mean([outcome.is_right for outcome in outcomes_of(best_model(folder), tests)])


def svm(job: Job, tests: list[Row], _workspace: Workspace) -> float:
    """Solved exactly. The `svm` recipe's steps are too noisy to tell when it stops gaining."""
    features = FeatureSet(job.inputs.cache)
    featurizer, shards = features.featurizer(), features.training_rows()

    def arrays(columns: FeatureColumns) -> tuple[np.ndarray, np.ndarray]:
        return featurizer.tensors(columns)[0].numpy(), columns["label"].values

    training = arrays(take_rows([(shards.load(n), range(k)) for n, k in enumerate(shards.sizes)]))
    fits = (LinearSVC(C=cost, tol=1e-3).fit(*training) for cost in COSTS)
    best = max(fits, key=lambda fit: fit.score(*arrays(features.validation_rows())))
    said = best.predict(featurizer.tensors(featurizer.encode([row.text for row in tests]))[0])
    return np.mean(np.array(features.labels)[said] == [row.label for row in tests])


def main(corpus: Corpus, vectors: str, scratch: Location, fractions: list[float]) -> None:
    tests = [row for batch in corpus.record_batches("test", TEST_ROWS) for row in batch]
    for fraction in fractions or FRACTIONS:
        rows = round(fraction * corpus.rows("train"))
        values = SMALL_DENSENET | {"features.vectors": vectors, "train.data_fraction": fraction}
        request = RunRequest("train", "curve", Space.of_recipe("densenet", values), corpus, scratch)
        with resolve_request(request, open_source) as workspace:
            job = workspace.job(workspace.space.settings(), map_here)
            for learn in (densenet, svm):
                print(f"{rows:7,} rows  {learn.__name__:8}  {learn(job, tests, workspace):.3f}")


if __name__ == "__main__":
    main(
        Corpus.open(sys.argv[1]),
        sys.argv[2],
        Location.of(sys.argv[3]),
        list(map(float, sys.argv[4:])),
    )
