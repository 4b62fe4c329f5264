from dataclasses import replace

import numpy as np
import pytest

import textnets
from tests.support import result_of, run, untrained
from textnets.models.provenance import StoredFinding

TEXT = "Très bien 好, <b>a</b> hose"


@pytest.mark.parametrize("site", ["word", "hidden", "cell"])
def test_the_spans_join_up_to_the_text(site):
    assert "".join(span["text"] for span in untrained().trace(TEXT, unit=3, site=site)) == TEXT
    assert untrained().trace(" ", unit=3, site=site) == []


def test_a_probed_concept_is_zero_at_its_threshold():
    found = StoredFinding("tone", "single unit", [3], {}, "mean_hidden", sign=-1, threshold=0.5)
    model = untrained()
    raw = np.array([span["value"] for span in model.trace(TEXT, unit=3, site="hidden")])
    model.provenance = replace(model.provenance, findings=(found,))
    assert [span["value"] for span in model.trace(TEXT, "tone")] == pytest.approx(0.5 - raw)
    with pytest.raises(textnets.UserError, match="one of 'tone'"):
        model.trace(TEXT, "mood")
    with pytest.raises(textnets.UserError, match="from 0 to 15"):
        model.trace(TEXT, unit=16)


def test_a_concept_of_two_classes_can_be_traced_for_either():
    found = StoredFinding("label", "single unit", [3], {}, "hidden", classes=("a", "b"))
    model = untrained(findings=(found,))
    plain, first, second = (
        [x["value"] for x in model.trace(TEXT, own)] for own in (None, "label:a", "label:b")
    )
    assert plain == second == [-value for value in first]


def test_a_file_is_traced_on_a_page_that_replaces_nothing(language_model, tmp_path):
    (file := tmp_path / "a.csv").write_text(f'text\n"{TEXT}"\nIt broke in a week.\n')
    command = "trace", "lm", file, "--unit=1", "--out", (page := tmp_path / "trace.html")
    assert len(result_of(*command)["traces"]) == 2
    assert "&lt;" in page.read_text() and "<b>" not in page.read_text()
    assert "--overwrite" in run(*command).err
    assert "broke" in run("trace", "lm", file, "--unit=1").out
