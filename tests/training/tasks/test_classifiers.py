from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.sparse import csr_matrix
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import f1_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

import textnets
from tests.support import (
    features_of,
    opened_run,
    same_weights,
    train_until,
    trained_here,
    write_jsonl,
)
from textnets.corpus.synthetic import synthetic_reviews
from textnets.models.tasks import LABEL
from textnets.registry.store import Store
from textnets.runs.best_model import best_model
from textnets.training.worker_group import WorkerGroup

SMALL = {
    "naive-bayes": {"train.batch_size": 100},
    "svm": {"train.batch_size": 100},
    "clstm": {"train.batch_size": 16, "train.max_steps": 6, "model.num_units": 8},
    "densenet": {
        "train.batch_size": 16,
        "train.max_steps": 6,
        "model.layers": 2,
        "model.blocks": 2,
    },
    "token-densenet": {
        "train.max_steps": 6,
        "model.kernel_size": 6,
        "model.blocks": 2,
        "model.embedding_size": 8,
    },
}


def train_here(kind, corpus, overrides=None, pause_at=None):
    return trained_here(kind, corpus, SMALL[kind] | (overrides or {}), pause_at)


@pytest.mark.parametrize("kind", SMALL)
def test_resuming_is_exact_and_any_text_gets_its_own_answer(kind, corpus, two_threads):
    (model, _, whole), (resumed, _, paused) = (
        train_here(kind, corpus),
        train_here(kind, corpus, pause_at=3),
    )
    assert same_weights(model, resumed)
    assert (
        whole.checkpoints.history()[-1].metrics["loss"]
        == paused.checkpoints.history()[-1].metrics["loss"]
    )

    texts = ["The hose is great.", "", "qqq zzz", "这本书非常好看", "novel " * 170_000, "A pan."]
    together = model.probabilities(texts)
    np.testing.assert_allclose(together.sum(1), 1)
    np.testing.assert_allclose(
        together, np.vstack([model.probabilities(text) for text in texts]), atol=1e-5
    )


@pytest.mark.parametrize("kind", ["naive-bayes", "svm"])
def test_linear_models_are_scikit_learns(kind, corpus):
    model, job, _ = train_here(kind, corpus, {"train.checkpoint_every": 1000})
    objective = job.objective(WorkerGroup(torch.device("cpu")))
    x, y = (
        torch.cat(part).numpy()
        for part in zip(
            *(objective.batch(n, slice(0, 100)) for n in range(job.plan.steps)), strict=True
        )
    )
    if kind == "svm":
        expected = SGDClassifier(shuffle=False).partial_fit(x.astype(float), y, range(4)).coef_
    else:
        rows = job.inputs.corpus.rows("train")
        expected = MultinomialNB().fit(x[:rows], y[:rows]).feature_log_prob_
    np.testing.assert_allclose(model.network.output.weight.detach(), expected, rtol=1e-4, atol=1e-5)


def test_a_run_without_the_solver_resumes_without_it(corpus):
    given = {"train.max_steps": 4, "train.checkpoint_every": 2, "model.embedding_size": 8}
    then = given | {"model.solver_bytes": 0}
    expected, _, _ = trained_here("token-densenet", corpus, then)
    train_until(opened_run("token-densenet", corpus, then, name="older"), 2)
    result = textnets.train("token-densenet", corpus, "older", settings=given, resume=True)
    assert result["resumed_from_step"] == 2 and same_weights(textnets.load("older"), expected)


def test_resuming_past_a_damaged_first_checkpoint_runs_the_solver(corpus):
    run = opened_run("token-densenet", corpus, SMALL["token-densenet"])
    train_until(run, 1)
    (damaged,) = Path(run.folder.location.path).glob("checkpoints/*.safetensors")
    damaged.write_bytes(damaged.read_bytes()[:-9])
    train_until(run)
    model = best_model(run.folder)
    assert model.network.ngram_weight.any()
    assert same_weights(model, train_here("token-densenet", corpus)[0])


def test_the_solver_gives_each_linear_path_its_svm(corpus):
    model, job, _ = train_here("token-densenet", corpus)
    rows, words = features_of(job).training_rows().load(0), model.featurizer.word_columns
    x = csr_matrix((rows["weight"].values, rows["column"].values, rows["column"].offsets))
    for at, span in enumerate([slice(0, words), slice(words, x.shape[1])]):
        svm = LinearSVC(C=model.settings.model.svm_cost).fit(x[:, span], rows["label"].values)
        found = x[:, span] @ model.network.ngram_weight[span].detach().numpy()
        found += model.network.ngram_bias[:, at].detach().numpy()
        np.testing.assert_allclose(found, svm.decision_function(x[:, span]), atol=0.15)


def test_odd_labels_a_lone_example_and_a_last_batch_of_one(tmp_path):
    labels = {"01": "这本书很好看", "1.0": "电池坏了", "NA": "水管漏水"}
    rows = [
        {"text": f"{text}{n}", "label": label} for label, text in labels.items() for n in range(21)
    ]
    rows += [{"text": "only one", "label": "lone"}, {"text": "电池坏了吗", "label": "1.0"}]
    held_out = write_jsonl(
        tmp_path / "v.jsonl", [{"text": text, "label": label} for label, text in labels.items()]
    )
    textnets.prepare(
        write_jsonl(tmp_path / "a.jsonl", rows),
        tmp_path / "c",
        validation=held_out,
        test_fraction=0,
    )
    model, _, _ = train_here(
        "token-densenet", tmp_path / "c", {"train.max_steps": 30, "train.batch_size": 64}
    )
    assert model.labels == ["01", "1.0", "NA", "lone"]
    assert [row["prediction"] for row in model.predict(labels.values())] == list(labels)


def test_unlabelled_rows_leave_the_tokens_alone(tmp_path):
    rows = [{"text": f"unsaid {n}", "label": None} for n in range(200)]
    rows += [
        {"text": f"{label} {n}", "label": label} for label in ("cat", "dog") for n in range(60)
    ]
    textnets.prepare(write_jsonl(tmp_path / "a.jsonl", rows), tmp_path / "c")
    model, _, _ = train_here("token-densenet", tmp_path / "c")
    assert {"cat", "dog", "unsaid"} & set(model.featurizer.vocabulary) == {"cat", "dog"}
    assert [row["prediction"] for row in model.predict(["cat", "dog"])] == ["cat", "dog"]


def test_a_single_class_is_refused(tmp_path):
    rows = (review | {"label": "Books"} for review in synthetic_reviews(99))
    textnets.prepare(write_jsonl(tmp_path / "a.jsonl", rows), tmp_path / "c")
    with pytest.raises(textnets.UserError, match="at least two classes"):
        textnets.train("svm", tmp_path / "c", "one")


def test_calibration_recovers_the_true_temperature(classifier):
    network, scores = textnets.load("topics").network, torch.randn(5000, 4, 5)
    mix = [2.0, 0.5, 1.0, 0.25, 1.5]
    labels = torch.distributions.Categorical(logits=scores @ torch.tensor(mix)).sample()
    network.calibrate(scores, labels)
    assert network.mix.tolist() == pytest.approx(mix, abs=0.1)


def test_macro_f1_is_scikit_learns():
    logits, labels = torch.randn(200, 6), torch.randint(-1, 4, (200,))
    logits[:, 5] = -9  # a class that is neither true nor predicted
    expected = f1_score(labels, logits.argmax(1), average="macro")
    assert LABEL.metrics_of(logits, labels)["val_macro_f1"] == pytest.approx(expected)


@pytest.mark.parametrize(("metric", "best"), [("macro_f1", max), ("val_loss", min)])
def test_train_metric_chooses_the_checkpoint_and_the_champion(metric, best, corpus):
    settings = {"train.batch_size": 20, "train.metric": metric}
    result, client = textnets.train("svm", corpus, metric, settings=settings), Store.open().client
    name = f"val_{metric.removeprefix('val_')}"
    history = [point.value for point in client.get_metric_history(result["run_id"], name)]
    tags = client.get_model_version(metric, "1").tags
    assert len(set(history)) > 1 and (tags["metric"], float(tags["score"])) == (name, best(history))
    assert textnets.load(metric).info["metric"] == next(iter(result["metrics"])) == name
    with pytest.raises(textnets.UserError, match=f"train.metric was {name}, and is now val_accur"):
        textnets.train("svm", corpus, metric, settings={"train.batch_size": 20}, resume=True)


def test_the_dense_blocks_learn_alone(corpus):
    settings = {"features.max_ngrams": 0, "train.max_steps": 100, "model.growth_rate": 8}
    model = trained_here("token-densenet", corpus, settings | {"train.lr": 0.01})[0]
    assert not model.network.ngram_weight.any() and model.info["metrics"]["val_accuracy"] > 0.9


def test_a_run_from_before_the_expansion_resumes_with_its_own_network(corpus):
    given = {"train.max_steps": 4, "train.checkpoint_every": 2, "model.embedding_size": 8}
    then = given | {"model.expansion": 0, "model.layers": 3, "model.dropout": 0.5}
    train_until(run := opened_run("token-densenet", corpus, then, name="narrow"), 2)
    stored = (file := run.folder.location / "run.json").read_json()
    del stored["values"]["model.expansion"]
    file.write_json(stored)
    result = textnets.train("token-densenet", corpus, "narrow", settings=given, resume=True)
    expected = trained_here("token-densenet", corpus, then)[0]
    assert result["resumed_from_step"] == 2 and same_weights(textnets.load("narrow"), expected)


def test_a_model_from_before_the_expansion_is_a_parent(corpus):
    older = Path(__file__).parents[2] / "formats/v3/models/token-densenet"
    textnets.train(
        "token-densenet", corpus, "on", settings={"train.max_steps": 2}, from_model=older
    )
    assert textnets.load("on").embed("Fine.").shape == textnets.load(older).embed("Fine.").shape
