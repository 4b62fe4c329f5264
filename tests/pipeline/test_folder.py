"""A pipeline writes only its own files, in a folder that no other pipeline has."""

import os
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest

from tests.cluster.local_cluster import s3_server, s3_uri
from tests.pipeline.begun import Begun
from textnets.commands.training import demo, pipeline
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.io.outputs import Outputs
from textnets.io.storage import Location
from textnets.pipeline.folder import claim_folder, owning_folder, pipeline_files, require_outside
from textnets.pipeline.journal import Journal
from textnets.runs import life


def put(file, content="mine"):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content)
    return file


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def finished(corpus, tmp_path, out):
    """A finished pipeline, as a release that kept no ledger and no name in its journal left it."""
    begun = Begun.of(corpus, tmp_path)
    begun.run_all(fingerprint=Corpus.open(corpus).fingerprint)
    for name in pipeline_files():
        put(out / name, "<title>The sweep for models:/first-lm/1</title>")
    begun.journal.write(begun.request.out)
    return begun


@pytest.mark.parametrize("name", [*pipeline_files(), "inputs.sha256", "corpus/skipped.jsonl"])
def test_a_users_file_stops_the_pipeline_before_it_does_anything(reviews, out, name):
    mine = put(out / name)
    with pytest.raises(UserError, match="--overwrite"):
        pipeline(reviews, out, "first")
    assert [file for file in out.rglob("*") if file.is_file()] == [mine]
    claim_folder(replace(Begun.of(reviews, out.parent).request, overwrite=True))


def test_a_file_that_is_edited_or_appears_between_submissions_is_kept(corpus, tmp_path, out):
    begun = Begun.of(corpus, tmp_path)
    _, ledger = claim_folder(request := begun.request)
    replace(begun.journal, name="first-lm").write(request.out)
    Outputs(request.out / "probe", ledger).write({"report.html": b"ours"})
    claim_folder(request)
    for name in ("probe/report.html", "themes/themes.csv"):
        mine = put(out / name)
        with pytest.raises(UserError, match=f"{name} already exists"):
            claim_folder(request)
        claim_folder(replace(request, overwrite=True))
        mine.unlink()
        claim_folder(request)


def test_an_older_releases_folder_resumes_unless_a_file_was_edited_since(finished, out):
    journal, ledger = claim_folder(finished.request)
    assert journal == finished.journal
    assert all(ledger.has_written(finished.request.out / name) for name in pipeline_files())
    os.utime(out / "themes/themes.csv", (tomorrow := time.time() + 86_400, tomorrow))
    with pytest.raises(UserError, match=r"themes\.csv already exists"):
        claim_folder(finished.request)


def test_an_older_releases_stage_that_has_not_reported_owns_no_files(finished):
    del finished.journal.reports["themes"]
    finished.journal.write(finished.request.out)
    with pytest.raises(UserError, match=r"themes/themes\.json already exists"):
        claim_folder(finished.request)


@pytest.mark.parametrize("is_older", [True, False])
def test_another_name_or_corpus_does_not_inherit_the_journal(finished, corpus, tmp_path, is_older):
    request = replace(finished.request, overwrite=True)
    if not is_older:
        facts = {"name": "first-lm", "corpus": Corpus.open(corpus).fingerprint}
        Journal(finished.journal.work, finished.journal.forecast, **facts).write(request.out)
    other = replace(request.inputs, paths=[Path(__file__).parents[1] / "formats/v3/corpus"])
    for changes in ({"name": "second"}, {"inputs": other}):
        with pytest.raises(UserError, match="Choose another --out"):
            claim_folder(replace(request, **changes))
        assert claim_folder(replace(request, **changes, out=request.out.parent / "new"))[0] is None
    assert claim_folder(request)[0]


def test_two_pipelines_cannot_run_in_one_folder(reviews, out):
    mine = put(out / "owner.lock")
    with owning_folder(Location.of(out)):
        with pytest.raises(UserError, match="Another command is working on"):
            pipeline(reviews, out, "first")
        with pytest.raises(UserError, match="Another command is working on"):
            demo([], out, overwrite=True)
    assert mine.read_text() == "mine" and not (out / "synthetic.jsonl").exists()


def test_no_input_is_replaced_even_with_overwrite(reviews, out):
    table = shutil.copy(reviews, put(out / "themes/themes.csv"))
    space = put(out / "language-model-sweep/best.yaml", "recipe: char-lstm")
    for data, options in ((table, {}), (reviews, {"test": table}), (reviews, {"lm_space": space})):
        with pytest.raises(UserError, match="is an input"):
            pipeline(data, out, "first", overwrite=True, **options)
    with pytest.raises(UserError, match="is an input"):
        demo([table], out, overwrite=True)


@pytest.mark.parametrize(
    ("given", "out", "is_refused"),
    [
        ("data", "data/run", True),
        ("link", "data/run", True),
        ("data", "data", True),
        ("data/*", "data", True),
        ("data/**/*.csv", "data/run", True),
        ("data/*.csv", "data/run", False),
        ("data/a.csv", "data", False),
        ("data", "data-run", False),
    ],
)
def test_the_folder_may_not_lie_among_the_inputs(tmp_path, given, out, is_refused):
    put(tmp_path / "data/a.csv")
    (tmp_path / "link").symlink_to(tmp_path / "data")
    if is_refused:
        with pytest.raises(UserError, match="outside the input"):
            require_outside(Location.of(tmp_path / out), [tmp_path / given])
    else:
        require_outside(Location.of(tmp_path / out), [tmp_path / given])


@pytest.mark.integration
def test_the_same_holds_on_object_storage(reviews, tmp_path, monkeypatch):
    monkeypatch.setattr(life, "HEARTBEAT_SECONDS", 0.25)
    with s3_server(monkeypatch) as port:
        begun, out = Begun.of(reviews, tmp_path), Location.of(s3_uri(port, "data/out"))
        request, table = replace(begun.request, out=out), out / "themes/themes.csv"
        _, ledger = claim_folder(request)
        replace(begun.journal, name="first-lm").write(out)
        Outputs(table.parent, ledger).write({table.name: b"ours"})
        claim_folder(request)
        with pytest.raises(UserError, match="is an input"):
            pipeline(table, out, "first", overwrite=True)
        with pytest.raises(UserError, match="outside the input"):
            pipeline(out.parent, out, "first")
        with owning_folder(out), pytest.raises(UserError, match="Another command"):
            pipeline(reviews, out, "first")
        table.write_bytes(b"edited")
        with pytest.raises(UserError, match="--overwrite"):
            claim_folder(request)
