import numpy as np

from tests.support import untrained
from textnets.bundle import Model
from textnets.io.storage import Location
from textnets.runs.pruning import survey
from textnets.stages.encoding import CachingEncoder


def test_a_later_command_encodes_only_the_clauses_that_are_new_to_its_model(tmp_path, monkeypatch):
    encoded, encode, storage = [], Model.encode, Location.of(tmp_path)
    monkeypatch.setattr(Model, "encode", lambda *given: encoded.extend(given[1]) or encode(*given))
    first = CachingEncoder(untrained(), storage).vectors(["it leaks", "It leaks", "it leaks"])
    second = CachingEncoder(untrained(), storage).vectors(["it rusts", "It leaks"])
    assert encoded == ["It leaks", "it leaks", "it rusts"] and np.array_equal(first[1], second[1])
    assert CachingEncoder(untrained(units=8), storage).vectors(["it rusts"]).shape == (1, 8)
    assert [item.kept_because for item in survey(storage, False)] == ["it may be in use"] * 3
