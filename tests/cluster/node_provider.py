"""Loaded by Ray's autoscaler, in its own process."""

import os
from functools import partial
from unittest.mock import patch

from ray._private import parameter
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider


class NodesOnThisMachine(FakeMultiNodeProvider):
    """Each node has a folder of its own, or it would unpack a job's files over the head's."""

    def _create_node_with_resources_and_labels(self, *arguments):
        own = f"{os.environ['RAY_TMPDIR']}/{self._next_node_id}"  # short, for its sockets' sake
        parameters = partial(parameter.RayParams, temp_dir=own, include_log_monitor=False)
        with patch.object(parameter, "RayParams", parameters):
            super()._create_node_with_resources_and_labels(*arguments)
