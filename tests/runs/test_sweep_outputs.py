"""A resumed sweep rewrites its own report, and no other's."""

import pytest

import textnets
from tests.pipeline.begun import Begun
from textnets.errors import UserError
from textnets.io.outputs import Outputs
from textnets.runs.folder import RunFolder
from textnets.runs.record import RunResult, Status, TrialResult
from textnets.runs.sweep_report import FILES, _trials_table, ledger_of


@pytest.mark.parametrize("has_ledger", [True, False])
def test_a_sweep_owns_only_its_own_report(corpus, tmp_path, has_ledger):
    begun = Begun.of(corpus, tmp_path)
    storage, out, sweeps = begun.request.storage, begun.request.out, {}
    for name in ("other", "own"):
        model = begun.run("language model sweep", name, 1)
        trials = [TrialResult(0, Status.FINISHED, len(name), 1, {}, "id", None)]
        sweeps[name] = RunFolder.latest(storage, name, "sweep")
        sweeps[name].update(result=RunResult(model, True, None, "id", "", "", trials=trials))
    allowed = ledger_of(sweeps["own"], out, False) if has_ledger else False
    Outputs(out, allowed).write(dict.fromkeys(FILES, _trials_table(trials)))

    Outputs.claim(out, FILES, ledger_of(sweeps["own"], out, False))
    for name in ("other", "new"):
        with pytest.raises(UserError, match="--overwrite"):
            textnets.tune("char_lstm", corpus, name, storage=storage, resume=True, out=out)


def test_the_space_is_not_replaced_by_the_best_recipe(corpus, tmp_path):
    (space := tmp_path / "best.yaml").write_text("recipe: svm")
    with pytest.raises(UserError, match="is an input"):
        textnets.tune(space, corpus, "svm", out=tmp_path, overwrite=True)
