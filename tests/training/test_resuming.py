import pytest

import textnets
from tests.support import SMALL_LM


def test_resuming_on_other_data_is_refused(language_model, reviews, tmp_path):
    textnets.prepare(reviews, tmp_path, seed=5)
    with pytest.raises(textnets.UserError, match="fingerprint"):
        textnets.train("char-lstm", tmp_path, "lm", settings=SMALL_LM, resume=True)
