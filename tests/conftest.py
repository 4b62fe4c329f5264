import pytest
import torch


@pytest.fixture(autouse=True)
def _seeded(request):
    if request.node.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    torch.manual_seed(0)
