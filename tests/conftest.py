import os

import pytest
import torch
from hypothesis import settings

from fastat.data.prepare import prepare

# The tests' models are tiny, and run side by side: a second thread would only wait.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """The prepared digits."""
    folder = tmp_path_factory.mktemp("prepared") / "digits"
    prepare("digits", None, folder)
    return folder
