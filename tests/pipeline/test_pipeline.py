import os

import pytest

from tests.support import write_jsonl
from textnets.errors import UserError
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location
from textnets.pipeline.stages import _prepared


def test_the_corpus_is_reused_only_while_its_inputs_hold_the_same_rows(tmp_path):
    def prepared(word):
        rows = ({"text": f"{word} {n}", "label": n % 2} for n in range(40))
        os.utime(path := write_jsonl(tmp_path / "a.jsonl", rows), (0, 0) if word == "new" else None)
        return _prepared([path], Location.of(tmp_path / "out/corpus"), ReadOptions())

    assert prepared("old") == prepared("old")
    with pytest.raises(UserError, match="have changed since"):
        prepared("new")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["corpus", "inputs.sha256"]
