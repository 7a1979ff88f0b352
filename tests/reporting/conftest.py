import pytest


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    """Each test has a study folder of its own, with a space in its name, and an 80-column pipe."""
    folder = tmp_path / "my study"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME", raising=False)
    return folder
