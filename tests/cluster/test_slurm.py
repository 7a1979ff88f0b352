import json
import re

import pytest
import torch
from study_folder import StudyFolder

import fastat
from fastat.evaluation.job import Request, evaluate_file
from fastat.formats.result import Result
from fastat.formats.run import RunRecord
from fastat.formats.weights import WeightsHeader

from .scenarios import ATTACKS, DIVERGING, HARRIED, LONG, ON_GPUS, PAIRED, TWO_RANKS, Scenarios
from .slurm import Cluster, set_site

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("slurm")]
without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="the job would find a real GPU")


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    cluster = Cluster()
    try:
        scenarios = Scenarios(cluster, tmp_path_factory.mktemp("slurm"))
        yield scenarios
    finally:
        cluster.stop()
    scenarios.pool.shutdown()


@pytest.fixture
def rough(world):
    """The folder, once its workflow has ended."""
    for scenario in world.harried, world.warned, world.sharded, world.rough_output:
        scenario.result()
    return world.rough


def weights(folder):
    return [WeightsHeader.read(folder / f"{name}.safetensors").digest for name in ("best", "last")]


def states(jobs):
    return [job["JobState"] for job in jobs]


def test_slurms_refusal_of_a_job_is_shown(world, tmp_path):
    folder = StudyFolder(tmp_path / "study").configure()
    set_site(folder, cpu_partition="misspelt")
    assert "invalid partition" in world.workflow(folder, "snakemake", fails=True).lower()


def test_jobs_queued_during_an_edit_do_what_was_planned(world):
    seen = world.edits.result()
    assert states(seen["jobs"][0]) == ["COMPLETED"] * 4
    rates = []
    for path in world.edited.files("runs/*-fgsm-rs-*/run.json"):
        record = RunRecord.read(path)
        (result,) = map(Result.read, path.parent.glob("evaluations/*.json"))
        assert path.parent.name.endswith(record.id)
        assert result.weights.run.id == record.id
        rates.append(record.settings["lr"])
    assert sorted(rates) == [0.05, 0.1]


def test_an_outdated_table_is_neither_kept_nor_recorded(world):
    seen = world.edits.result()
    assert "was edited while the workflow ran" in seen["first"]
    assert seen["left"] == []


def test_dvc_repro_completes_a_miniature_study_and_repeats_nothing(world):
    first, second, third = world.edits.result()["jobs"]
    added = [re.match(r"rule_(\w+)_wildcards_digits-small-cnn-fgsm-rs", job["Comment"])[1] for job in second[4:]]
    assert (second[:4], added, third) == (first, ["train", "evaluate"], second)
    assert world.edited.epochs_trained() == 3 * 2
    assert not any("TresPerJob" in job for job in third)
    assert world.edited.files("dvc.lock")
    study = json.loads((world.edited.path / "results/tiny/study.json").read_text())
    assert (
        RunRecord.read(world.edited.path / study["rows"][1]["seeds"][0]["folder"] / "run.json").settings["lr"] == 0.05
    )


def test_a_run_survives_preemption_time_limits_and_scancel(world, digits, tmp_path, request):
    unbroken = fastat.train(digits, method="fgsm-rs", backbone="small-cnn", out=tmp_path, **LONG)
    rough = request.getfixturevalue("rough")
    jobs = world.jobs(rough, HARRIED)
    assert states(jobs) == ["TIMEOUT", "CANCELLED", "TIMEOUT", "COMPLETED"]
    assert jobs[0]["Restarts"] == "1"
    log = world.log(HARRIED)
    saved, resumed = re.findall(r"saved at step (\d+)", log), re.findall(r"resuming \S+ at step (\d+)", log)
    assert len(set(saved)) == 4
    assert resumed == saved
    assert weights(*rough.files(f"runs/{HARRIED}*")) == weights(unbroken.folder)


def test_two_ranks_save_on_the_warning_and_continue(world, rough, digits, tmp_path):
    assert states(world.jobs(rough, TWO_RANKS)) == ["FAILED", "COMPLETED"]
    log = world.log(TWO_RANKS)
    assert set(re.findall(r"saved at step (\d+)", log)) == {re.search(r"resuming \S+ at step (\d+)", log)[1]}
    (run,) = rough.files(f"runs/{TWO_RANKS}*")
    assert RunRecord.read(run / "run.json").hardware.ranks == 2
    torchrun = ["torchrun", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "-m", "fastat"]
    train = ["train", "--data", digits, "--method=fgsm-at", "--backbone=small-cnn", "--device=cpu", "--out", tmp_path]
    rough.run(*world.cluster.inside(), *torchrun, *train, *(f"--set={key}={value}" for key, value in PAIRED.items()))
    assert weights(run) == weights(tmp_path)


def test_a_real_failure_is_retried_once(world, rough):
    assert states(world.jobs(rough, DIVERGING)) == ["FAILED"] * 2
    assert world.log(DIVERGING).count("is not finite") == 2
    assert f"(train) failed; see logs/train/{DIVERGING}" in world.rough_output.result()


@without_gpu
def test_a_gpu_job_that_finds_none_fails_at_once(world, rough):
    assert states(world.jobs(rough, ON_GPUS)) == ["FAILED"] * 2
    assert "a GPU was asked for, but PyTorch finds none" in world.log(ON_GPUS)
    assert not rough.files(f"state/runs/{ON_GPUS}*/run.json")


@without_gpu
def test_a_two_gpu_job_gets_what_it_asked_for_and_runs_once(world, rough):
    jobs = world.jobs(rough, ON_GPUS)
    planned = [json.loads(path.read_text()) for path in rough.files("state/jobs/*.json")]
    (asked,) = (job["allocation"]["resources"] for job in planned if ON_GPUS in job["makes"][0])
    hours, minutes = divmod(asked["runtime"], 60)
    expected = {"Partition": "gpus", "TresPerJob": "gres:gpu:2", "MinMemoryNode": f"{asked['mem_mb']}M"}
    expected |= {"TimeLimit": f"{hours:02}:{minutes:02}:00", "NumNodes": "1", "NumTasks": "1", "NumCPUs": "16"}
    assert {key: jobs[0][key].replace("/", ":") for key in expected} == expected
    assert world.log(ON_GPUS).count("Root Cause") == len(jobs)  # each torchrun reports its workers' failure once


def test_a_sharded_and_interrupted_evaluation_equals_a_whole_one(world, rough):
    assert states(world.jobs(rough, "1-of-2")) == ["CANCELLED", "CANCELLED", "COMPLETED"]
    assert states(world.jobs(rough, "2-of-2")) == ["COMPLETED"]
    (path,), (data,) = rough.files("runs/own-*/evaluations/*.json"), rough.files("data/own-*")
    sharded = Result.read(path)
    whole = evaluate_file(Request(path.parents[1] / "last.safetensors", data, ATTACKS), device="cpu")
    assert 0 < whole.accuracy["worst-case"] < whole.accuracy["clean"]
    assert (sharded.robust, sharded.examples) == (whole.robust, whole.examples)
    last_shard = max(marker.stat().st_mtime for marker in rough.files("state/shards/*/*/*"))
    assert all(outcome.stat().st_mtime <= last_shard for outcome in rough.files("state/outcomes/**/*.json"))
