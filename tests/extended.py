"""What `test_extending.py` runs on its copy of the package, with a corpus as the argument."""

import sys
import time
from pathlib import Path

import mlflow
from textnets.models.keyword import KeywordSettings
from textnets.pipeline.stages.sample import SAMPLE

import textnets
from tests.pipeline.begun import Begun
from tests.support import SMALL_LM, result_of, run
from textnets.bundle import untrained_model
from textnets.commands.managing import export
from textnets.corpus.manifest import Corpus
from textnets.io.outputs import Ledger
from textnets.models.settings import Settings
from textnets.pipeline.folder import pipeline_files
from textnets.pipeline.runner import Runner, StageRun
from textnets.pipeline.stages import all_stages
from textnets.registry.store import Store

corpus = sys.argv[1]

# A loss term
short = SMALL_LM | {"train.max_steps": 30}
for name, weight in {"plain": {}, "sparse": {"loss.sparsity": 0.1}}.items():
    textnets.train("char-lstm", corpus, name, settings=short | weight)
plain, sparse = (
    abs(textnets.load(x).embed("A fine hose.", "mean_hidden")).mean() for x in ("plain", "sparse")
)
assert sparse < plain / 2, (sparse, plain)
assert (
    "loss.sparsity was 0.1"
    in run("train", "char-lstm", "--data", corpus, "--name=sparse", "--resume").err
)
assert (
    "no setting loss.sparsity"
    in run("train", "svm", "--data", corpus, "--name=x", "--set=loss.sparsity=1").err
)

# An option
assert "Write in capitals." in run("generate", "--help").out
assert (
    result_of("generate", "plain", "--prompt=quiet", "--length=5", "--shout")["text"][:5] == "QUIET"
)

# A model that only predicts
export(untrained_model(Settings(KeywordSettings())), "finder")
result_of("models", "register", "finder")
Path("new.csv").write_text("text\nI want a refund now\nAll is well here\n")
rows = result_of("predict", "finder", "new.csv")["predictions"]
assert [row["prediction"] for row in rows] == [True, False]
served = mlflow.pyfunc.load_model(Store.open().client.get_model_version("finder", "1").source)
assert served.predict(["A refund."]) == [{"prediction": True}]

# A stage, although it was listed first
begun, names = Begun.of(corpus, Path.cwd()), [stage.name for stage in all_stages()]
assert (
    names.index("language model") < names.index("sample")
    and "sample/sample.json" in pipeline_files()
)
assert begun.journal.forecast.seconds <= 2401 and begun.journal.work.stages["sample"].seconds > 0
ledger = Ledger(begun.request.out, "pipeline")
runner = Runner(
    all_stages(), begun.request, begun.journal, Corpus.open(corpus), ledger, time.monotonic()
)
first = SAMPLE.run(StageRun(runner, SAMPLE, "plain"))
spent = begun.journal.spent["sample"]
assert (
    SAMPLE.run(StageRun(runner, SAMPLE, "plain")) == first
    and begun.journal.spent["sample"] == spent
)
assert SAMPLE.run(StageRun(runner, SAMPLE, "sparse")) != first
