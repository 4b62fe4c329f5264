import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import textnets
from tests.support import result_of, start, untrained
from textnets.models.provenance import CorpusFacts, ValidationFacts
from textnets.records import to_json
from textnets.registry.comparison import promote_if_better
from textnets.registry.publishing import register_alone
from textnets.registry.store import Store
from textnets.registry.versions import aliases_of

TEXTS = ["The hose is great.", "", "What a plot!"]


def scored(bits, corpus="one"):
    return untrained(
        corpus=CorpusFacts("here", corpus, 1),
        validation=ValidationFacts(corpus),
        metric="val_bits_per_byte",
        metrics={"val_bits_per_byte": bits},
    )


def tags_with(score):
    return {"scored_on": "c", "metric": "val_accuracy", "higher_is_better": "True", "score": score}


def test_the_best_checkpoint_is_registered_with_its_story(classifier, corpus):
    client = Store.open().client
    version = client.get_model_version("topics", "1")
    history = client.get_metric_history(classifier["run_id"], "val_accuracy")
    assert float(version.tags["score"]) == max(metric.value for metric in history) > 0.9
    assert (
        version.tags["corpus"] == result_of("inspect", corpus)["fingerprint"] in version.description
    )
    assert json.loads(version.tags["settings"])["model.growth_rate"] == 8


def test_champion_moves_only_to_a_better_score_on_the_same_corpus():
    store = Store.open()
    models = scored(2.0), scored(2.5), scored(1.0, corpus="two"), scored(1.5)
    results = [to_json(register_alone(store, "duel", model, "test")) for model in models]
    assert [result["champion"] for result in results] == [True, False, False, True]
    assert "at least as good" in results[1]["champion_note"]
    assert (
        "other rows" in results[2]["champion_note"]
        and "promote duel/3" in results[2]["champion_note"]
    )

    assert result_of("models", "promote", "duel/2")["previous"] == 4
    assert register_alone(store, "duel", scored(2.4), "test").champion
    assert result_of("models", "promote", "duel", "--rollback")["model"] == "models:/duel/2"
    result_of("models", "promote", "duel/1", "--alias", "stable")
    listed = result_of("models", "list", "duel")["models"]
    assert [(row["aliases"], row["score"]) for row in listed[:2]] == [
        (["stable"], 2.0),
        (["champion"], 2.5),
    ]
    for reference, bits in (
        ("duel", 2.5),
        ("duel@stable", 2),
        ("duel/4", 1.5),
        ("models:/duel/3", 1),
    ):
        assert textnets.load(reference).info["metrics"] == {"val_bits_per_byte": bits}


def test_runs_that_finish_together_leave_the_best_as_champion():
    store = Store.open()
    for name in (f"race-{attempt}" for attempt in range(5)):
        store.client.create_registered_model(name)
        tags = [tags_with(score) for score in ("0.9", "0.7", "0.8", "0.6")]
        versions = [
            store.client.create_model_version(name, "s3://nowhere", tags=own) for own in tags
        ]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda version: promote_if_better(store, version, pytest.fail), versions))
        assert aliases_of(store, name) == {"champion": "1"}


def test_a_late_bid_does_not_trust_a_champion_whose_own_bid_is_open():
    store = Store.open()
    store.client.create_registered_model("late")
    best, slow, late = (
        store.client.create_model_version("late", "s3://nowhere", tags=tags_with(score))
        for score in ("0.9", "0.6", "0.8")
    )
    promote_if_better(store, best, pytest.fail)
    store.client.set_registered_model_alias("late", "champion", slow.version)  # its first move
    assert "still version 1" in promote_if_better(store, late, pytest.fail)
    assert aliases_of(store, "late") == {"champion": "1"}


@pytest.mark.integration
def test_commands_may_start_together_on_a_new_home(tmp_path):
    processes = [
        start("models", "list", "--json", TEXTNETS_HOME=str(tmp_path / "new")) for _ in range(3)
    ]
    assert [json.loads(process.communicate()[0]) for process in processes] == [{"models": []}] * 3


def test_an_export_opens_without_ray_or_mlflow(classifier, tmp_path):
    result_of("models", "export", "topics", "--out", tmp_path)
    script = f"""
import json, sys, textnets
print(json.dumps(textnets.load({str(tmp_path)!r}).predict({TEXTS!r})))
assert not {{"ray", "mlflow", "sklearn"}} & sys.modules.keys()
"""
    assert json.loads(subprocess.check_output([sys.executable, "-c", script])) == textnets.load(
        "topics"
    ).predict(TEXTS)
    assert {file.suffix for file in tmp_path.iterdir()} == {".json", ".safetensors"}
