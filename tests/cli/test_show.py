import shlex

import pytest

import textnets
from tests.support import run
from textnets.cli import show, show_findings

ESCAPE = "\x1b]0;title\x07[red]"


def printed(capsys, function, result):
    function(result)
    return capsys.readouterr().out


def next_commands(out):
    return [shlex.split(line)[1:] for line in out.partition("Next:\n")[2].splitlines()]


def concept(verdict, used, name="regex:a"):
    scores = {"mcc": 0.5}
    controls = {"untrained": {"all_units": scores}, "ngrams": scores}
    return {
        "name": name,
        "classes": ["negative", "positive"],
        "verdict": verdict,
        "feature": "cell",
        "units": [17],
        "best_unit": scores,
        "all_units": scores,
        "controls": controls | {"steering": {"unit": 17, "values": [-1, 2.5], "used": used}},
    }


def test_a_long_table_is_cut_and_says_so(capsys):
    rows = [{"text": f"row {at} " + "x" * 99, "prediction": "a", "score": 0.5} for at in range(30)]
    out = printed(capsys, show.predicted, {"predictions": rows})
    assert "row 23 " in out and "row 24 " not in out and "and 6 more" in out and "--out" in out
    assert max(map(len, out.splitlines())) < 90


@pytest.mark.parametrize(
    ("function", "result"),
    [
        (show.generated, {"texts": [ESCAPE]}),
        (show.predicted, {"predictions": [{"text": ESCAPE, "prediction": ESCAPE, "score": 1.0}]}),
        (show.prepared, {"corpus": "c", "labels": {ESCAPE: 1}, "suits": []}),
        (show.written, {"out": ESCAPE}),
        (show.written, {ESCAPE: {ESCAPE: 1}}),
        (show.predicted, {"predictions": [{f"error{ESCAPE}": ESCAPE, "prediction": "a"}]}),
    ],
)
def test_users_text_is_neither_a_terminal_command_nor_markup(function, result, capsys):
    out = printed(capsys, function, result)
    assert "\x1b" not in out and "\x07" not in out and "[red]" in out


@pytest.mark.parametrize(
    ("labels", "recipes"),
    [
        ("a" * 99, ["char-lstm"]),
        ("ab" * 50, ["token-densenet", "char-lstm"]),
        ("aab", ["token-densenet"]),  # with no validation rows
        ("ab", []),
    ],
    ids=["one class", "two", "three rows", "two rows"],
)
def test_only_what_can_train_on_a_corpus_is_suggested(labels, recipes, capsys, tmp_path):
    table = {"text": [f"a text {at}" for at in range(len(labels))], "label": list(labels)}
    result = textnets.prepare(table, tmp_path / "my corpus", test_fraction=0)
    out = printed(capsys, show.prepared, result)
    commands = next_commands(out) if "Next:" in out else []
    assert [(c[1], c[3]) for c in commands] == [(r, result["corpus"]) for r in recipes]
    for command in commands:
        brief = ["--name=suggested", "--set=train.max_steps=2", "--set=train.batch_size=2"]
        assert run(*command, *brief).status == 0


@pytest.mark.parametrize(
    ("task", "metric", "first"),
    [
        ("classifier", "val_accuracy", "evaluate"),
        ("language model", "val_bits_per_byte", "probe"),
        ("dictionary", "val_variance_explained", "probe"),
    ],
)
def test_a_sweep_shows_its_trials_and_what_suits_its_model(task, metric, first, capsys):
    trial = {
        "trial": 3,
        "status": "stopped",
        "score": 0.123456,
        "steps": 8,
        "settings": {"train.lr": 0.01},
    }
    result = {
        "model": "models:/m/1",
        "task": task,
        "champion_note": None,
        "metrics": {metric: 0.5},
        "trials": [trial],
    }
    out = printed(capsys, show.trained, result)
    assert [line.split() for line in out.splitlines()[:2]] == [
        ["trial", "status", metric, "steps", "train.lr"],
        ["3", "stopped", "0.1235", "8", "0.01"],
    ]
    assert next_commands(out)[0][:2] == [first, "models:/m/1"]


@pytest.mark.parametrize(
    ("finding", "options"),
    [
        (concept("single unit", False), ["--site", "cell", "--clamp", "17=2.5"]),
        (concept("distributed", True, "sentiment"), ["--clamp", "sentiment=positive"]),
        (concept("distributed", False), None),
        (concept("not found", True), None),
        (concept("too little data", True), None),
    ],
)
def test_only_a_unit_worth_clamping_is_suggested(finding, options, capsys):
    result = {"concepts": [finding], "report": "r.html", "provenance": {"model": "models:/m/1"}}
    expected = [["generate", "models:/m/1", *options]] if options else []
    assert next_commands(printed(capsys, show_findings.probed, result)) == [
        *expected,
        ["models", "list"],
    ]


def test_the_list_leaves_out_rejected_units(capsys):
    findings = [{"concept": v[:3], "verdict": v, "units": [9]} for v in ("not found", "few units")]
    row = {
        "name": "m",
        "version": 2,
        "aliases": ["champion"],
        "kind": "k",
        "metric": "x",
        "score": 1.0,
    }
    out = printed(capsys, show.listed, {"models": [row | {"findings": findings}]})
    assert "m/2" in out and "few: 9 (few units)" in out and "not" not in out
    assert "textnets demo" in printed(capsys, show.listed, {"models": []})


def test_a_failed_check_stands_out(capsys):
    checks = [{"check": name, "ok": name == "a", "detail": "why"} for name in "ab"]
    lines = printed(capsys, show.examined, {"checks": checks}).splitlines()
    assert [line.split() for line in lines[1:3]] == [["a", "ok", "why"], ["b", "FAILED", "why"]]
