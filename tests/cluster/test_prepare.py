"""The tests of preparing a corpus, again through Ray Data."""

import pytest

from tests.corpus.test_preparing import *  # noqa: F403

pytestmark = pytest.mark.usefixtures("ray_session")
