"""Which edits lead to which new jobs."""

import csv
import shutil
from collections import Counter
from types import SimpleNamespace

import guide
import pytest
from generated import write_source
from study_folder import ROOT, TINY

from fastat.errors import FastatError
from fastat.reporting.published import lookup
from fastat.workflow.plan import Plan
from fastat.workflow.studies import Experiment


def outputs(plan, rule):
    return {output for output, job in plan.jobs.items() if job.rule == rule}


@pytest.mark.parametrize(
    "edit",
    [
        {"attacks": ["fgsm", "cw"]},
        {"attacks": [{"name": "cw", "steps": 30}]},
        {"test_images": 30},
        {"radii": ["4/255"]},
        {"checkpoints": ["last"]},
    ],
)
def test_an_evaluation_setting_changes_results_and_no_run(plan, edit):
    before, after = plan(), plan(**edit)
    assert outputs(before, "train") == outputs(after, "train")
    assert not outputs(before, "evaluate") & outputs(after, "evaluate")


def test_a_rows_setting_changes_that_run_alone(plan):
    before = plan(methods=["fgsm-rs", "fgsm-mep"])
    after = plan(methods=["fgsm-rs", {"method": "fgsm-mep", "set": {"decay": 0.5}}])
    (kept,) = outputs(before, "train") & outputs(after, "train")
    assert "fgsm-rs" in kept


def test_words_and_restated_defaults_change_no_job(plan):
    restated = TINY["set"] | {"lr": "1e-1", "precision": "auto", "step_ratio": 1.25}
    after = plan(title="New", methods=[{"method": "fgsm-rs", "label": "RS"}], set=restated, recipe="jia")
    assert plan().jobs.keys() == after.jobs.keys()


def test_a_changed_source_image_changes_the_run(plan, tmp_path):
    source = write_source("cifar10", tmp_path / "mine")
    top = {"sources": {"mine": str(source)}}
    before = outputs(plan(top, data="mine"), "train")
    (source / "README.md").write_text("Not an image.")
    assert before == outputs(plan(top, data="mine"), "train")
    first, second = sorted(source.rglob("*.png"))[:2]
    first.write_bytes(second.read_bytes())
    assert before != outputs(plan(top, data="mine"), "train")


def test_a_missing_source_stands_only_for_what_was_prepared_from_that_path(plan, folder):
    source = write_source("cifar10", folder.path / "v1/images").relative_to(folder.path)
    before = plan({"sources": {"mine": str(source)}}, data="mine")
    (job,) = (job for job in before.jobs.values() if job.rule == "prepare")
    folder.run("fastat", "prepare", *job.args)
    shutil.rmtree("v1")
    assert plan({"sources": {"mine": str(source)}}, data="mine").jobs.keys() == before.jobs.keys()
    with pytest.raises(FastatError, match="v2"):
        plan({"sources": {"mine": str(source).replace("v1", "v2")}}, data="mine")


def test_every_departure_from_a_published_row_is_listed(plan):
    made = plan({"set": {"flip": False}}, published={"paper": "jia2022", "table": 2}, set={"momentum": 0.5})
    assert made.study("tiny").rows[0].differences == ["momentum=0.5"]  # the digits are never flipped
    assert {tuple(row.differences) for row in made.study("jia-table-6").rows} == {("flip=False",)}
    assert plan({"set": {"lr": 0.01}}).study("tiny").rows[0].differences == []


def test_the_top_level_set_need_only_suit_what_is_built(plan):
    made = plan({"set": {"select_on": "test", "val_size": 0}})
    assert made.study("jia-table-2").rows
    with pytest.raises(FastatError, match=r"set, in study li-table-1.*val_size"):
        made.study("li-table-1")


def test_the_surrogate_is_another_run(plan):
    made = plan(methods=["pgd-at"], attacks=["transfer"])
    (evaluation,) = (job for job in made.jobs.values() if job.rule == "evaluate")
    weights = [word for word in evaluation.args if word.endswith(".safetensors")]
    assert len(set(weights)) == len(outputs(made, "train")) == 2


def test_an_added_row_joins_a_papers_table_under_its_protocol(plan, folder, monkeypatch):
    monkeypatch.syspath_prepend(folder.path)
    guide.write_code(folder.path)
    before = plan().study("jia-table-2")
    made = plan({"add_rows": {"jia-table-2": {"method": "warm:WarmFgsm", "set": {"lr": 0.2}}}})
    *kept, added = made.study("jia-table-2").rows
    assert kept == before.rows and (added.published, added.differences) == (None, ["lr=0.2"])
    assert added.seeds[0].folder.startswith("runs/cifar10-resnet18-warm_WarmFgsm-")
    assert made.study("jia-table-1") == plan().study("jia-table-1")


def test_an_import_follows_its_files_content_and_what_is_said_of_it(plan, folder):
    def imports(content, name="w.pth", **said):
        (folder.path / name).write_text(content)
        made = plan(methods=[{"weights": name, "mean": "none"} | said], attacks=["transfer"])
        assert len(outputs(made, "train")) == 1  # the surrogate
        return outputs(made, "import")

    assert imports("a") == imports("a", "moved.pth", label="New", eps="4/255")
    others = imports("a"), imports("b"), imports("a", mean=0.5, std=1), imports("a", clean_accuracy="80%")
    assert len(set().union(*others)) == 4


def test_the_row_to_compare_with_reaches_the_report(plan):
    assert plan(compare="FGSM-RS").study("tiny").compare == "fgsm-rs"


def test_a_sources_size_changes_the_run(plan, tmp_path):
    source = str(write_source("cifar10", tmp_path / "mine"))
    plans = [plan({"sources": {"mine": {"path": source, "size": size}}}, data="mine") for size in (None, 8, 16)]
    assert len(set().union(*(outputs(made, "train") for made in plans))) == 3


@pytest.fixture
def papers(folder):
    made = Plan(Experiment({}))
    return made, [made.study(name) for name in made.experiment.papers]


def test_the_papers_need_no_data_and_train_no_run_twice(folder, papers):
    made, manifests = papers
    studies = made.experiment.studies
    trainings = [one for name in made.experiment.papers for line in studies[name].lines for one in line.trainings]
    trainings += [line.surrogate for line in studies["li-table-3"].lines]
    distinct = Counter(
        repr((one.data, one.spec.backbone, one.spec.method_name, sorted(one.spec.flat().items())))
        for one in trainings
        if one.data != "imagenet"
    )
    assert len(outputs(made, "train")) == len(distinct) < distinct.total()
    assert [manifest.name for manifest in manifests if manifest.left_out] == ["jia-table-5"]
    assert not folder.files("data") and not folder.files("state")


def test_every_published_row_has_a_row_of_ours(folder):
    experiment = Experiment({})
    ours = {
        (study.source.published.paper, study.source.published.table, one.data, one.spec.backbone, line.published)
        for study in experiment.studies.values()
        if study.source.published
        for line in study.lines
        for one in line.trainings[:1]
    }
    with (ROOT / "src/fastat/reporting/paper_tables.csv").open() as stream:
        keys = "paper", "table", "dataset", "backbone", "method"
        assert ours == {tuple(row[key] for key in keys) for row in csv.DictReader(stream)}


def test_at_full_size_every_row_meets_the_conditions_for_its_published_figures(folder):
    for name, study in Experiment({}).studies.items():
        for line in study.lines if study.source.published else ():
            spec = line.trainings[0].spec
            data = SimpleNamespace(name=line.trainings[0].data, partial=False)
            record = SimpleNamespace(settings=spec.flat(), data=data, backbone=spec.backbone)
            figures = lookup(
                SimpleNamespace(manifest=study.source, miniature=False),
                SimpleNamespace(record=record, results=[], published=line.published),
                spec.settings.eps,
            )
            assert isinstance(figures, list) and not line.differences, (name, line.label, figures)
            assert {figure.metric for figure in figures} & set(study.columns) == set(study.columns), name
