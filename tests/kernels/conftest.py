import pytest
import torch


@pytest.fixture(autouse=True)
def _two_threads():
    """Other tests may have one thread, with which no kernel would divide its work."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)
