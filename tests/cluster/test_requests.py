"""What jobs ask for. None of this needs SLURM."""

import re

import pytest
import torch
import yaml
from study_folder import StudyFolder
from torch.utils.flop_counter import FlopCounterMode

from fastat.config.spec import resolve
from fastat.data.catalog import DATASETS
from fastat.errors import FastatError
from fastat.formats.weights import Architecture
from fastat.models.registry import BACKBONES
from fastat.workflow.cost import forward_gflop
from fastat.workflow.jobs import RESOURCES, Job
from fastat.workflow.launch import command
from fastat.workflow.plan import Plan
from fastat.workflow.retries import Retries
from fastat.workflow.session import Session
from fastat.workflow.site import Site
from fastat.workflow.studies import Experiment


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = StudyFolder(tmp_path / "study")
    monkeypatch.chdir(folder.path)
    (folder.path / "imagenet").mkdir()
    (folder.path / "imagenet/image").write_text("planning only hashes this")
    return folder


@pytest.fixture
def jobs(folder):
    """The jobs of one full-size run, by rule, on the shipped site with `site` changed."""

    def planned(site=(), top=(), **study):
        study = {"data": "cifar10", "backbone": "resnet18", "set": {}, "test_images": None} | study
        folder.configure({"sources": {"imagenet": "imagenet"}} | dict(top), **study)
        shipped = yaml.safe_load((folder.path / "cluster/slurm/site.yaml").read_text())["site"]
        plan = Plan(Experiment({}), None if site is None else Site.parse(shipped | dict(site)))
        plan.study("tiny")
        return {job.rule: job for job in plan.jobs.values()}

    return planned


def asked(job):
    assert job.allocation.resources.keys() <= set(RESOURCES)
    return job.allocation.resources


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize(("name", "width"), [("cifar10", 32), ("tiny-imagenet", 64), ("imagenet", 64)])
def test_the_estimate_of_a_pass_is_near_its_count(backbone, name, width):
    data = DATASETS[name]
    arch = Architecture(backbone=backbone, width=width, preact="jia", shape=data.shape, classes=10, mean=None, std=None)
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        BACKBONES[backbone](arch).eval()(torch.zeros(1, *data.shape))
    estimate = forward_gflop(resolve("fgsm-rs", backbone, None, name, {"width": width}), data)
    assert estimate == pytest.approx(counter.get_total_flops() / 1e9, rel=0.2)


@pytest.mark.parametrize(
    ("rule", "resource", "less", "more"),
    [
        ("train", "runtime", {}, {"methods": ["pgd-at"]}),
        ("train", "runtime", {}, {"methods": ["free-at"]}),
        ("train", "runtime", {}, {"backbone": "wrn-34-10"}),
        ("train", "runtime", {}, {"data": "tiny-imagenet"}),
        ("train", "runtime", {}, {"site": {"slowdown": 2}}),
        ("train", "mem_mb", {}, {"methods": ["fgsm-mep"]}),
        ("train", "mem_mb", {}, {"data": "tiny-imagenet"}),
        ("evaluate", "runtime", {"attacks": ["pgd-10"]}, {"attacks": ["pgd-50x10"]}),
        ("evaluate", "runtime", {"attacks": ["pgd-50x10"]}, {"attacks": ["autoattack"]}),
    ],
)
def test_more_work_asks_for_more(jobs, rule, resource, less, more):
    assert asked(jobs(**less)[rule])[resource] < asked(jobs(**more)[rule])[resource]


def test_the_longest_job_caps_the_time(jobs):
    assert asked(jobs({"longest_job_minutes": 30}, backbone="wrn-34-10")["train"])["runtime"] == 30


def test_only_heavy_jobs_get_a_gpu_and_must_use_it(jobs):
    site = {"account": 123, "gpu_partition": "big", "cpu_partition": "small", "gpu_model": "a100"}
    planned = jobs(site)
    train, evaluate = asked(planned["train"]), asked(planned["evaluate"])
    assert [train[key] for key in ("gpu", "gpu_model", "slurm_partition", "slurm_account")] == [1, "a100", "big", "123"]
    assert (evaluate["slurm_partition"], evaluate["slurm_account"]) == ("small", "123")
    assert not {"gpu", "gpu_model"} & evaluate.keys()
    assert [command(planned[rule])[-1] for rule in ("train", "evaluate")] == ["cuda", "cpu"]
    assert planned["prepare"].allocation is planned["select"].allocation is None


@pytest.mark.parametrize(("change", "ranks"), [({"top": {"miniature": True}}, 1), ({"site": {"gpus_per_node": 0}}, 8)])
def test_miniatures_and_cpu_clusters_ask_for_no_gpu(jobs, change, ranks):
    planned = jobs(data="imagenet", backbone="resnet50", attacks=["autoattack"], **change)
    assert planned["train"].allocation.ranks == ranks
    for job in planned["train"], planned["evaluate"]:
        assert "gpu" not in asked(job)
        assert command(job)[-2:] == ["--device", "cpu"]


@pytest.mark.parametrize(("per_node", "nodes"), [(16, 1), (8, 1), (6, 2), (4, 2), (3, 4), (1, 8)])
def test_imagenet_trains_on_eight_gpus(jobs, per_node, nodes):
    train = jobs({"gpus_per_node": per_node}, data="imagenet", backbone="resnet50")["train"]
    assert (asked(train)["gpu"], asked(train)["nodes"], asked(train).get("tasks", 1)) == (8, nodes, nodes)
    words = command(train)
    assert {f"--nnodes={nodes}", f"--nproc-per-node={8 // nodes}"} <= set(words)
    assert (words[0] == "srun") == ("mpi" in asked(train)) == (nodes > 1)


def test_other_runs_get_several_gpus_only_on_request(jobs):
    assert asked(jobs(data="tiny-imagenet")["train"])["gpu"] == 1
    assert asked(jobs({"ranks": {"*": 4, "*-resnet18-*": 2}})["train"])["gpu"] == 2


def test_a_long_evaluation_is_split_on_a_cluster_alone(jobs):
    study = {"backbone": "wrn-34-10", "attacks": ["autoattack"]}
    local, split, finest = (jobs(site, **study) for site in (None, {}, {"shard_minutes": 0.001}))
    assert "evaluate_shard" not in local
    assert 1 < split["evaluate_shard"].shard[1] < finest["evaluate_shard"].shard[1] == 10_000 / 250
    assert split["evaluate_shard"].makes[0] in split["evaluate"].needs
    assert local["evaluate"].makes == split["evaluate"].makes == finest["evaluate"].makes


def test_a_heavy_local_job_takes_the_machine(jobs):
    assert jobs(None)["train"].threads is None
    assert jobs(None, data="digits", backbone="small-cnn")["train"].threads == 1


def test_only_a_jobs_own_new_chunks_earn_it_another_attempt(tmp_path):
    job = Job(rule="evaluate_shard", makes=["marker"], needs=[], args=[], state=str(tmp_path), shard=(1, 2))
    (tmp_path / "attack").mkdir()
    retries, earned = Retries(), []
    for attempt, name in enumerate(["0.json", "1.json", "2.json", ".3.json.partial", "3.json"], 1):
        (tmp_path / "attack" / name).touch()
        earned.append(retries.last_advance(job, attempt))
    assert earned == [0, 2, 2, 2, 5]


@pytest.mark.parametrize(
    ("site", "message"),
    [({"acount": "x"}, "did you mean 'account'"), ({"longest_job_minutes": 5}, "must exceed warning_minutes")],
)
def test_a_faulty_site_is_refused(jobs, site, message):
    with pytest.raises(FastatError, match=message):
        jobs(site)


def test_each_job_has_a_log_of_its_own(jobs):
    planned = jobs(backbone="wrn-34-10", attacks=["autoattack"])
    logs = [re.sub(r"-[0-9a-f]{16}|\d+-of-\d+", "*", job.log) for job in planned.values()]
    assert logs == [
        "logs/prepare/cifar10*.log",
        "logs/train/cifar10-wrn-34-10-fgsm-rs*.log",
        "logs/select/cifar10-wrn-34-10-fgsm-rs*.log",
        "logs/evaluate_shard/cifar10-wrn-34-10-fgsm-rs*/best*/*.log",
        "logs/evaluate/cifar10-wrn-34-10-fgsm-rs*/best*.log",
    ]


def test_nothing_is_submitted_without_a_site(folder):
    folder.configure()
    session = Session({}, dry_run=False)
    with pytest.raises(SystemExit):
        session.start(session.needs(["tiny"]))
    assert not folder.files("state/jobs/*")


def test_a_call_fails_if_it_ends_beside_an_invalid_params_file(folder):
    folder.configure()
    session = Session({}, dry_run=False)
    session.confirm()
    folder.configure(methods=["fgsm-sr"])
    with pytest.raises(SystemExit):
        session.confirm()


def test_the_profile_plans_the_papers_with_its_site(folder):
    output = folder.run("snakemake", "--dry-run", "--profile", "cluster/slurm", "all_tables")
    assert re.search(r"^evaluate_shard +\d+$", output, re.MULTILINE)
