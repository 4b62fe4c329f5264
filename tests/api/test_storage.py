import os

import textnets
from tests.support import result_of


def test_prune_lists_first_and_keeps_what_is_registered_or_resumable(corpus, tmp_path):
    def train(features, **more):
        settings = {"features.max_features": features} | more.pop("settings", {})
        return textnets.train("svm", corpus, "pruned", settings=settings, storage=tmp_path, **more)

    def prune(*options):
        found = result_of("storage", "prune", "--storage", tmp_path, *options)["items"]
        return [item["folder"].split("/")[0] for item in found]

    first, _ = train(8), train(16)
    (stray := tmp_path / "features/key/unfinished/shard").parent.mkdir(parents=True)
    stray.write_text("being written")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    sizes = result_of("storage", "usage", "--storage", tmp_path)["bytes"]
    assert sizes["runs"] + sizes["features"] == sum(path.stat().st_size for path in files)
    assert prune() == ["runs", "features"] and all(path.exists() for path in files)
    assert prune("--yes") == ["runs", "features"] and prune() == []
    assert textnets.load(first["model"]).predict("still here")[0]["prediction"]
    assert train(16, settings={"train.epochs": 2}, resume=True)["resumed_from_step"] > 0
    os.utime(stray, (0, 0))
    assert prune("--finished", "--yes") == ["runs", "features", "features"]
    assert not any(path.is_file() for path in tmp_path.rglob("*"))
