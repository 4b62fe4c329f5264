import pytest

from tests.support import result_of


@pytest.mark.integration
def test_reproduce_runs_the_grid_once(ray_session, corpus, tmp_path):
    small = [
        "--set=model.blocks=2",
        "--set=model.layers=1",
        "--set=train.batch_size=16",
        "--set=features.max_df=1",
    ]
    command = [
        "reproduce",
        f"amazon={corpus}",
        "--out",
        tmp_path,
        "--budget=64",
        "--test-rows=100",
        *small,
    ]
    result = result_of(*command)
    whole = {
        (c["classifier"], c["features"]): c for c in result["cells"] if c["data_fraction"] == 1
    }
    assert len(whole) == 7 and not any("error" in cell for cell in result["cells"])
    assert whole["naive-bayes", "tfidf"]["accuracy"] > 0.9
    assert whole["densenet", "word2vec"]["examples_seen"] == 64
    assert "| amazon | densenet | word2vec | 0.93 |" in (tmp_path / "table3.md").read_text()
    assert result_of(*command)["cells_run"] == 0
