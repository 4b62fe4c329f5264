"""Takes recipes through their whole life on the strict pretend GPU, and prints what it saw as JSON.

It needs a process of its own, because the pretence patches torch for good.
"""

import gc
import json
import sys
from dataclasses import asdict, replace
from functools import partial

import sklearn.svm  # noqa: F401  These two must be imported before the patches.
import torch._dynamo

import textnets
from tests import pretend_cuda
from tests.support import tagged_texts, untrained
from textnets.config.recipes import load_settings, recipe_names
from textnets.corpus.manifest import Corpus
from textnets.doctor.checklist import Checklist
from textnets.doctor.models import check_inference, check_training, made_up_corpus, users_job
from textnets.features.fitting.shards import map_here
from textnets.io.storage import Location
from textnets.kernels.cuda_graphs import graphed
from textnets.kernels.precision import relative_error
from textnets.models.dictionary.sparse_coder import SparseCoder
from textnets.probing import directions
from textnets.training.job import Job
from textnets.training.worker_group import WorkerGroup


def syncs_in_a_step(job, group):
    learner = job.task.learner(job.inputs, job.plan, group, resuming=False)
    learner.step(0)
    pretend_cuda.syncs.clear()
    learner.step(1)
    return dict(pretend_cuda.syncs)


def life_of(name, job, scratch):
    kind, corpus, found = job.settings.kind, job.inputs.corpus, Checklist()
    group = WorkerGroup(torch.device("cpu" if kind.estimator else "cuda"))
    model = check_training(name, job, group, scratch, found)
    check_inference(name, model, "cuda", found)
    seen = {"checks": [asdict(check) for check in found.checks]}
    if kind.probeable and name in recipe_names():
        out = scratch / name / "probe"
        probed = textnets.probe(
            model, corpus.location, out, concepts="sentiment", max_documents=200
        )
        seen["probed"] = probed["concepts"][0]["name"]
    return seen | {"syncs": syncs_in_a_step(job, group)}


def capture_beside_a_dead_graph():
    def collecting(x):
        if torch.cuda.is_current_stream_capturing():
            gc.collect()
        return 2 * x

    x = torch.ones(2, device="cuda", requires_grad=True)
    gc.disable()
    for _ in range(2):
        graphed(collecting, (x,))
    gc.enable()


def revival_gradient(device):
    torch.manual_seed(0)
    coder, rows = SparseCoder(8, 32, 2).to(device), torch.randn(16, 8).to(device)
    coder.idle_rows[::3] = 10**6
    coder(rows).backward()
    return coder.decoder.grad.cpu()


def few_sets_with_an_encoder(scratch):
    corpus = Corpus.open(
        textnets.prepare(tagged_texts(60), scratch / "sets", multi_label=True)["corpus"]
    )
    values = {"features.encoder": "lm", "train.multi_label": True, "train.max_steps": 2}
    settings = load_settings("token-densenet", values | {"train.folds": 2})
    mapper, encoder = partial(map_here, device="cuda"), replace(untrained(), name="lm")
    return Job.of(settings, corpus, scratch, mapper, encoder)


def main(folder):
    scratch = Location.of(folder)
    corpus = made_up_corpus(scratch)
    directions.RANDOM_UNITS, directions.CLAMPED_SAMPLE_BYTES = 1, 4  # Each operator is slow here.
    directions.STRENGTHS, directions.SAMPLE_BYTES, directions.NORM_CHARS = (0.3,), 4, 8
    for kind in recipe_names().values():
        if kind.task.unit == "bytes":  # A longer window only repeats the same operators.
            kind.small_settings["train.seq_length"] = 8
    gc.freeze()  # Each capture collects garbage, which need not go through the libraries again.
    pretend_cuda.install()
    capture_beside_a_dead_graph()
    jobs = {name: users_job(name, corpus, scratch, "cuda") for name in recipe_names()}
    jobs["few sets"] = few_sets_with_an_encoder(scratch)
    seen = {
        "recipes": {name: life_of(name, job, scratch) for name, job in jobs.items()},
        "revival_error": relative_error(revival_gradient("cuda"), revival_gradient("cpu")),
    }
    print(json.dumps(seen | {"notes": pretend_cuda.notes}))


if __name__ == "__main__":
    main(*sys.argv[1:])
