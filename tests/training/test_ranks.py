"""Two CPU ranks under torchrun. One launch trains every method."""

import os
import subprocess
import sys

import pytest
import tiny
import torch
import two_ranks
from interruptions import outcome

from fastat.methods.registry import METHODS

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ranks"), pytest.mark.parametrize("method", METHODS)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    rendezvous = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *rendezvous]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([*launch, two_ranks.__file__, folder], env=environment, check=True, timeout=600)
    return folder


@pytest.fixture(scope="module")
def findings(folder):
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


def test_ranks_end_with_equal_weights_and_state(method, findings):
    first, second = (rank[method]["ordinary"][0] for rank in findings)
    tiny.assert_identical(first, second)


def test_a_signal_to_one_rank_stops_both_and_resuming_changes_no_weight(method, folder):
    broken, whole = outcome(folder / method / "broken"), outcome(folder / method / "whole")
    for epoch in whole["epochs"]:  # a save pools the ranks' sums, and so adds them in another order
        epoch.update({key: pytest.approx(epoch[key], rel=1e-12) for key in ("loss", "attack_success", "delta_l2")})
    assert broken == whole


def test_uneven_shards_match_one_process(method, findings, tmp_path):
    """Each epoch's last batch splits into 3 and 2. Many methods have terms that span a whole batch."""
    tiny.assert_equal_in_float64(
        findings[0][method]["without chance"], two_ranks.without_chance(method, tmp_path, tiny.ALONE)
    )
