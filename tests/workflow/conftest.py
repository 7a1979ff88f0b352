import socket

import pytest
from study_folder import StudyFolder

from fastat.workflow.plan import Plan
from fastat.workflow.studies import Experiment


@pytest.fixture(scope="session")
def server_down():
    """The address of a loopback port that is ours, and that nothing listens on."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A study folder, as the working folder. Its path has a space and an accent."""
    made = StudyFolder(tmp_path / "my études")
    monkeypatch.chdir(made.path)
    return made


@pytest.fixture
def plan(folder):
    """Plans the study `tiny` with some keys changed."""

    def planned(top=None, **study):
        folder.configure(top, **study)
        made = Plan(Experiment({}))
        made.study("tiny")
        return made

    return planned
