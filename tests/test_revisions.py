"""Shared numerical code is no part of a run's id, so it must not change unnoticed."""

import pytest
from study_folder import ROOT

from fastat.config import identity
from fastat.config.source import source_digest
from fastat.files import digest

SHARED = ["threat.py", "hardware.py", "attacks/*.py", "models/classifier.py", "models/libraries.py"]
SHARED += [f"data/{name}.py" for name in ("splits", "streamed", "sampling", "draws")]

WATCHED = {
    "TRAINING_REVISION": [*SHARED, "config/spec.py", "methods/toolkit/*.py", "training/*.py"],
    "EVALUATION_REVISION": [*SHARED, "stats.py", "evaluation/*.py"],
}
PINNED = {
    "TRAINING_REVISION": (2, "bb87d2cda1e6ba9a"),
    "EVALUATION_REVISION": (2, "8c359265f88c75bf"),
}


@pytest.mark.parametrize("revision", WATCHED)
def test_shared_code_is_as_its_revision_says(revision):
    files = [sorted((ROOT / "src/fastat").glob(pattern)) for pattern in WATCHED[revision]]
    assert all(files)
    code = digest([source_digest(path.read_text("utf-8")) for group in files for path in group])
    assert (getattr(identity, revision), code) == PINNED[revision], (
        f"Shared code changed. If any result could differ, raise {revision} in config/identity.py. Then pin both here."
    )
