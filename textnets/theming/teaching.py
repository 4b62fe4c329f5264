"""What complaints look like before any rating is seen: examples, and a judge that learns them.

Ratings alone teach little where complaints are rare. "Problems" mostly occurs in "no problems",
and an encoder's own vector tells a clause's subject far better than its tone.
"""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression

from textnets.io.progress import progress_bar
from textnets.models.huggingface.network import Pretrained
from textnets.models.themes.judge import Judge, JudgeNetwork
from textnets.models.themes.judging import PhraseJudge
from textnets.models.themes.phrases import Vocabulary

EXAMPLES = Path(__file__).with_name("examples.txt")
# The last layers of a sentence encoder have dropped most of what tells the tone.
LAYERS_SHARE, MOST_LAYERS = 2 / 3, 8
EPOCHS, BATCH_SIZE, WARMUP_SHARE, SMOOTHING = 3, 32, 0.1, 0.05
RATE_TIMES_WIDTH, LENGTH_JITTER = 0.08, 0.15
INVERSE_PENALTY = 10


@cache
def examples() -> tuple[list[str], np.ndarray]:
    """Returns the clauses, and whether each is a COMPLAINT, PRAISE or NEITHER."""
    lines = [x for x in EXAMPLES.read_text("utf-8").splitlines() if not x.startswith("#")]
    found = [(x.strip(), kind) for line in lines for kind, x in enumerate(line.split("|"))]
    return [clause for clause, _ in found], np.array([kind for _, kind in found])


def matrix_of(vocabulary: Vocabulary, clauses: Sequence[str]) -> scipy.sparse.csr_matrix:
    shape = len(clauses), len(vocabulary.phrases)
    return scipy.sparse.csr_matrix(tuple(vocabulary.bags(clauses)), shape)


def teach_phrase_judge(vocabulary: Vocabulary) -> PhraseJudge:
    clauses, kinds = examples()
    fitted = LogisticRegression(C=INVERSE_PENALTY, max_iter=1000)
    fitted.fit(matrix_of(vocabulary, clauses), kinds)
    weights = {"phrases": fitted.coef_.T, "bias": fitted.intercept_}
    return PhraseJudge(vocabulary, {name: x.astype(np.float32) for name, x in weights.items()})


def recipe_key() -> str:
    """Changes with anything here that would teach another judge."""
    return hashlib.sha256(EXAMPLES.read_bytes() + Path(__file__).read_bytes()).hexdigest()[:16]


def _steps(clauses: list[str]) -> list[np.ndarray]:
    """Clauses of about one length share a step, so that little work goes on padding."""
    random, lengths, steps = np.random.default_rng(0), np.array(list(map(len, clauses))), []
    for _ in range(EPOCHS):
        order = np.argsort(lengths * random.lognormal(0, LENGTH_JITTER, len(lengths)))
        own = np.array_split(order, len(order) // BATCH_SIZE)
        steps += [own[at] for at in random.permutation(len(own))]
    return steps


@torch.enable_grad()
def teach_judge(encoder: Pretrained) -> Judge:
    depth = int(np.clip(round(LAYERS_SHARE * len(encoder.layers)), 1, MOST_LAYERS))
    network, (clauses, kinds) = JudgeNetwork(encoder, depth), examples()
    for weight in network.tuned["head"].parameters():
        torch.nn.init.zeros_(weight)
    steps, weights = _steps(clauses), list(network.tuned.requires_grad_().parameters())
    optimizer = torch.optim.AdamW(weights, RATE_TIMES_WIDTH / encoder.width, fused=True)
    warmup = WARMUP_SHARE * len(steps)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda at: min((at + 1) / warmup, (len(steps) - at) / (len(steps) - warmup))
    )
    with progress_bar("Teaching the encoder to tell complaints, once", len(steps)) as update:
        for done, own in enumerate(steps, 1):
            logits = network([clauses[at] for at in own])
            targets = torch.from_numpy(kinds[own]).to(logits.device)
            F.cross_entropy(logits, targets, label_smoothing=SMOOTHING).backward(inputs=weights)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            update(done, f"{done} of {len(steps)} steps")
    return Judge.of(network)
