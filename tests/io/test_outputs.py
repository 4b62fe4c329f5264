"""No command replaces a file that it did not write, unless told to, and none replaces an input."""

import json
import shutil
from pathlib import Path

import pytest

import textnets
from textnets.commands.managing import export
from textnets.errors import UserError
from textnets.io.outputs import Ledger, Outputs, OutputTable
from textnets.io.storage import Location
from textnets.thesis.study import reproduce

SAMPLES = Path(__file__).parents[1] / "formats/v3"
LM, CLASSIFIER = SAMPLES / "models/char-lstm", SAMPLES / "models/token-densenet"


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def test_a_file_that_appears_during_the_work_is_kept(out):
    outputs = Outputs.claim(Location.of(out), ["a", "b"], overwrite=False)
    (out / "b").write_text("mine")
    with pytest.raises(UserError, match="--overwrite"):
        outputs.write({"a": b"ours", "b": b"ours"})
    assert {file.name: file.read_text() for file in out.iterdir()} == {"b": "mine"}


def test_a_file_that_appears_while_rows_are_computed_is_kept(out):
    def batches():
        (out / "a.csv").write_text("mine")
        yield [{"text": "ours"}]

    table = OutputTable.claim(Location.of(out / "a.csv"), overwrite=False, inputs=[])
    with pytest.raises(UserError, match="--overwrite"):
        table.write(batches(), last=bool, types={})
    assert (out / "a.csv").read_text() == "mine"


def test_a_ledger_allows_only_what_its_owner_wrote(out):
    folder = Location.of(out)

    def write(ledger, content):
        Outputs.claim(folder / "stage", ["a"], ledger).write({"a": content})

    write(Ledger(folder, "first"), b"1")
    write(Ledger(folder, "first"), b"2")
    with pytest.raises(UserError, match="--overwrite"):
        write(Ledger(folder, "second"), b"3")
    (out / "stage/a").write_text("edited")
    with pytest.raises(UserError, match="--overwrite"):
        write(Ledger(folder, "first"), b"3")
    write(Ledger(folder, "first", overwrite=True), b"3")
    Ledger(folder, "first").record({folder / "stage/a": b"killed before this was written"})
    write(Ledger(folder, "first"), b"4")
    assert (out / "stage/a").read_text() == "4"


def test_a_file_in_place_of_a_folder_is_refused_at_once(out):
    (out / "stage").write_text("mine")
    with pytest.raises(UserError, match="is a file, and a folder"):
        Outputs.claim(Location.of(out), ["stage/deeper/a"], overwrite=True)


def test_a_probe_deletes_only_the_atlas_of_an_earlier_probe(corpus, out):
    (out / "atlas.json").write_text("mine")
    with pytest.raises(UserError, match=r"atlas\.json already exists"):
        textnets.probe(LM, corpus, out)
    textnets.probe(LM, corpus, out, concepts="sentiment")
    assert (out / "atlas.json").read_text() == "mine"
    textnets.probe(LM, corpus, out, max_documents=100, overwrite=True)
    assert json.loads((out / "atlas.json").read_text())["units"]
    textnets.probe(LM, corpus, out, concepts="sentiment", overwrite=True)
    assert not (out / "atlas.json").exists()


def test_an_evaluation_deletes_only_the_picture_of_an_earlier_one(out):
    (out / "confusion.png").write_text("mine")
    textnets.evaluate(LM, SAMPLES / "corpus", out=out, overwrite=True)
    assert (out / "confusion.png").read_text() == "mine"
    textnets.evaluate(CLASSIFIER, SAMPLES / "corpus", out=out, overwrite=True)
    assert (out / "confusion.png").read_bytes().startswith(b"\x89PNG")
    textnets.evaluate(LM, SAMPLES / "corpus", out=out, overwrite=True)
    assert not (out / "confusion.png").exists()


@pytest.mark.parametrize("way", ["path", "link", "glob", "folder", "generator"])
@pytest.mark.parametrize(
    ("command", "name"),
    [
        (lambda data, out: textnets.themes(LM, data, out, overwrite=True), "themes.csv"),
        (lambda data, out: textnets.probe(LM, data, out, overwrite=True), "atlas.json"),
        (lambda data, out: textnets.evaluate(LM, data, out=out, overwrite=True), "evaluation.json"),
        (lambda data, out: textnets.prepare(data, out, overwrite=True), "skipped.jsonl"),
        (lambda data, out: textnets.prepare(LM, out, test=data, overwrite=True), "skipped.jsonl"),
    ],
)
def test_an_input_is_never_replaced(reviews, out, command, name, way):
    shutil.copy(reviews, out / name)
    (out.parent / "link").symlink_to(out / name)
    data = {
        "path": out / name,
        "link": out.parent / "link",
        "glob": out / "*",
        "folder": out,
        "generator": out.glob("*"),
    }[way]
    with pytest.raises(UserError, match="is an input"):
        command(data, out)
    assert [file.name for file in out.iterdir()] == [name]
    assert (out / name).read_bytes() == Path(reviews).read_bytes()


def test_a_model_is_not_exported_over_itself(tmp_path):
    folder = shutil.copytree(LM, tmp_path / "model")
    (tmp_path / "link").symlink_to(folder)
    with pytest.raises(UserError, match="is an input"):
        export(folder, tmp_path / "link", overwrite=True)
    with pytest.raises(UserError, match="--overwrite"):
        export(CLASSIFIER, folder, overwrite=False)
    export(CLASSIFIER, folder, overwrite=True)
    assert textnets.load(folder).kind == "token-densenet"


def test_a_folder_named_cells_does_not_let_reproduce_replace_a_table(corpus, out):
    (out / "cells").mkdir()
    (out / "table3.md").write_text("mine")
    with pytest.raises(UserError, match=r"table3\.md already exists"):
        reproduce([f"amazon={corpus}"], out, 1, 1, {}, None, None, overwrite=False)
