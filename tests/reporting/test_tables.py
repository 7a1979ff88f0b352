import csv
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from reporting.documents import ACCURACY, EPS, LI, data, manifest, row, run

from fastat.errors import FastatError
from fastat.reporting.build import build_report

OUT = Path("results")
JIA_2 = ("jia2022", "2")
COLLAPSED = {"clean": 0.84, "pgd-10": 0.0, "autoattack": 0.0}


def report(study):
    """The records of table.csv, and table.md."""
    build_report([study], OUT, metrics=Path("metrics"))
    with (OUT / "study/table.csv").open() as stream:
        return list(csv.DictReader(stream)), (OUT / "study/table.md").read_text()


def headlines():
    return {path.stem: json.loads(path.read_text()) for path in sorted(Path("metrics/study").glob("*"))}


def only(records, **wanted):
    (record,) = [record for record in records if wanted.items() <= record.items()]
    return record


def test_seeds_give_a_mean_and_a_sample_deviation():
    seeds = [run(seed=i, accuracy=ACCURACY | {"autoattack": value}) for i, value in enumerate([0.40, 0.42, 0.47])]
    records, text = report(manifest(row("MEP", *seeds)))
    record = only(records, checkpoint="best", metric="worst-case")
    assert (float(record["mean"]), float(record["std"])) == pytest.approx((43, 13**0.5))
    assert (record["seeds"], record["images"], record["hardware"]) == ("3", "10000", "NVIDIA H100, bf16")
    assert "| MEP | best | 80.00 ± 0.00 | 50.00 ± 0.00 | 43.00 ± 3.61 | 43.00 ± 3.61 | 3 | 10.0 min |" in text
    assert headlines() == {"MEP.best": {"clean": 80.0, "worst-case": 43.0, "images": 10000, "seeds": 3}}


def test_a_collapsed_seed_stands_apart_and_its_earlier_best_is_marked():
    seeds = [run(seed=0), run(seed=1), run(seed=2, events=[("collapse", 7030)], last=COLLAPSED)]
    records, text = report(manifest(row("RS", *seeds)))
    sound = only(records, checkpoint="last", metric="pgd-10", status="measured")
    apart = only(records, checkpoint="last", metric="pgd-10", status="collapsed")
    best = only(records, checkpoint="best", metric="pgd-10")
    assert (sound["mean"], sound["seeds"], sound["notes"]) == ("50.0", "2", "Leaves out seed 2, which collapsed.")
    assert (apart["mean"], apart["collapse_step"]) == ("0.0", "7030")
    assert best["seeds"] == "3" and "before the run collapsed: seed 2 at step 7030" in best["notes"]
    assert "last, collapsed at step 7030" in text and "2 of 3" in text


def test_the_headline_names_a_collapsed_seed():
    seeds = [run(seed=0), run(seed=1, events=[("collapse", 7030)], last=COLLAPSED)]
    report(manifest(row("RS", *seeds), checkpoints=["last"]))
    headline = headlines()
    assert headline["RS.last"]["worst-case"] == 45
    assert headline["RS.last.seed_1_collapsed"]["worst-case"] == 0


def test_a_recovered_seed_counts_and_a_missing_recovery_is_said():
    events = [("collapse", 500), ("recovery", 520)]
    seeds = [run(seed=seed, events=events * (seed == 0), checkpoints=["recovered", "last"]) for seed in (0, 1)]
    records, text = report(manifest(row("FastAdv+", *seeds), checkpoints=["recovered", "last"]))
    assert only(records, checkpoint="last", metric="clean")["seeds"] == "2"
    assert only(records, checkpoint="recovered", metric="clean")["seeds"] == "1"
    assert only(records, status="absent")["mean"] == ""
    assert "No recovery occurred in seed 1" in text


def test_published_values_stand_beside_ours_with_the_differences():
    ours = row("MEP", run(confidence=0.6, images=1000), published="FGSM-MEP", differences=["momentum=0.8"])
    records, text = report(manifest(ours, row("RS", run("fgsm-rs")), paper=JIA_2, notes=["Mind the gap."]))
    quoted = only(records, status="published", checkpoint="best", metric="autoattack")
    assert (quoted["mean"], quoted["source"], quoted["runs"]) == ("49.0", "Jia et al. 2022, Table 2", "")
    assert only(records, status="published", checkpoint="best", metric="train_seconds")["mean"] == "4380.0"
    for phrase in ("on the test set; ours", "1000 of 10000", "unmarked rows lack", "momentum=0.8", "Mind the gap"):
        assert phrase in text


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"miniature": True}, "miniature"),
        ({"width": 16}, "width 16"),
        ({"train_limit": 5000}, "part of the data"),
        ({"dataset": data(partial=True)}, "part of the data"),
        ({"dataset": data("custom")}, "dataset custom"),
        ({"backbone": "wrn-34-10"}, "backbone wrn-34-10"),
        ({"backbone": "preact-resnet18", "preact": "rice"}, "variant"),
        ({"eps": 0.031}, "radius 0.031 (7.9/255)"),
        ({"eps": 4 / 255, "radii": [EPS]}, "different radii"),
        ({"epochs": 11}, "in epochs"),
        ({"lr": 0.2}, "in lr"),
        ({"drops": [0.5, 0.75]}, "in drops"),
        ({"batch_size": 256}, "in batch"),
        ({"schedule": "cyclic"}, "in schedule"),
    ],
)
def test_published_values_are_withheld_with_the_reason(change, reason):
    records, text = report(manifest(row("MEP", run(**change), published="FGSM-MEP"), paper=JIA_2))
    assert {record["source"] for record in records} == {"fastat"}
    assert reason in re.search("Published values are not shown: .*", text)[0]


def test_an_attack_with_changed_settings_has_no_published_value():
    seed = run(accuracy={"clean": 0.8, "cw:steps=30": 0.5})
    records, _ = report(manifest(row("MEP", seed, published="FGSM-MEP"), paper=JIA_2, attacks=["cw:steps=30"]))
    assert {record["metric"] for record in records if record["status"] == "published"} == {"clean", "train_seconds"}


def test_rows_find_their_own_radius_and_schedule_in_a_papers_table():
    imagenet = {"dataset": data("imagenet"), "backbone": "resnet50", "epochs": 90, "drops": [1 / 3, 2 / 3]}
    rows = [row("BP", run(eps=k / 255, batch_size=256, **imagenet), published="FGSM-BP") for k in (2, 4)]
    records, text = report(manifest(*rows, paper=("jia2022", "5")))
    assert [r["mean"] for r in records if (r["status"], r["metric"]) == ("published", "pgd-10")] == ["49.11", "36.24"]
    assert "| BP | 4/255 | not stated, published" in text
    assert list(headlines()) == ["BP_2_255.best", "BP_4_255.best"]

    cyclic = run(backbone="preact-resnet18", schedule="cyclic", lr=0.2, peak=0.4, epochs=30)
    step = run(backbone="preact-resnet18", **LI)
    rows = [row("a", cyclic, published="FastAdv"), row("b", step, published="FastAdv+")]
    records, _ = report(manifest(*rows, row("c", cyclic, published="PGD-AT"), paper=("li2020", "1")))
    quoted = [
        (r["method"], r["mean"], r["std"]) for r in records if (r["status"], r["metric"]) == ("published", "clean")
    ]
    assert quoted == [("a", "83.41", "0.13"), ("b", "83.54", "0.22")]


def test_doubts_about_a_figure_are_footnoted():
    seed = run(dataset=data("cifar100"), select_on="test", note="only 4 targets", accuracy=ACCURACY | {"square": 0.1})
    records, _ = report(manifest(row("BP", seed, published="FGSM-BP"), paper=("jia2022", "3")))
    assert "SUSPECT" in only(records, status="published", checkpoint="last", metric="clean")["notes"]
    ours = [record for record in records if (record["status"], record["checkpoint"]) == ("measured", "best")]
    assert "only 4 targets" in only(ours, metric="autoattack")["notes"]
    assert "Selected on the test set" in only(ours, metric="clean")["notes"]
    worst = only(ours, metric="worst-case")
    assert worst["mean"] == "10.0" and "square" in worst["notes"]


def test_times_on_different_hardware_are_marked():
    _, text = report(manifest(row("a", run(seed=0), run(seed=1, gpu="V100")), row("b", run("gat", gpu="T4"))))
    assert "A mean over different hardware: NVIDIA H100, bf16; V100, bf16." in text and "On T4, bf16." in text


def test_a_sweep_has_a_line_for_each_radius():
    records, text = report(manifest(row("a", run(radii=[0, 4 / 255, EPS], checkpoints=["best"])), checkpoints=["best"]))
    assert [round(float(record["mean"])) for record in records if record["metric"] == "pgd-10"] == [80, 63, 50]
    assert "Trained at: 8/255" in text and "| a | 4/255 | best |" in text
    assert headlines()["a.best"]["worst-case"] == 45


@pytest.mark.parametrize(
    ("change", "what"),
    [({"eps": 0.031}, "radii"), ({"images": 500}, "test images"), ({"dataset": data(fingerprint="f")}, "data")],
)
def test_unlike_seeds_are_never_pooled(change, what):
    with pytest.raises(FastatError, match=f"cannot pool.*{what}"):
        report(manifest(row("a", run(seed=0), run(seed=1, **change))))


def test_miniature_is_labelled_everywhere(capsys):
    records, text = report(manifest(row("a", run(miniature=True))))
    assert {record["miniature"] for record in records} == {"True"}
    files = [OUT / "study/table.tex", OUT / "report.html", OUT / "curves.csv"]
    assert Path("metrics/study.miniature/a.best.json").exists()
    assert all("(miniature)" in part for part in [text, capsys.readouterr().out, *(path.read_text() for path in files)])


def crowded(label, count):
    accuracy = {"clean": 0.8} | {f"pgd-{steps}x10": 0.5 - steps / 1000 for steps in range(10, 90, 10)}
    rows = [row(f"{label} {i}", *(run(f"m{i}", s, accuracy=accuracy, epochs=3) for s in (0, 1))) for i in range(count)]
    return manifest(*rows, title=label, attacks=list(accuracy)[1:], notes=[label])


def test_a_wide_table_is_whole_in_80_columns(capsys):
    report(crowded("[bold]a label that is a good deal longer than its column :smile:", 2))
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 80
    assert "…" not in printed and "[bold]" in printed and ":smile:" in printed
    assert all(printed.count(f"{value}.00 ± 0.00") == 4 for value in range(43, 50))


def test_users_text_stays_text():
    records, text = report(manifest(row("=1+1|*a*\n<script>", run())))
    assert records[0]["method"] == "'=1+1|*a* <script>"
    assert r"=1+1\|\*a\* \<script\>" in text
    page = (OUT / "report.html").read_text()
    assert "<script>" not in page and "<b>car" not in page and "&lt;b&gt;car" in page


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_large_table_of_awkward_text_compiles_and_fits_one_page():
    report(crowded(r"[a] \undefined & 50% #1_{b} $ ~^ <é ε 日>", 35))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", str(OUT / "study/table.tex")]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "(1 page" in log and "Overfull" not in log and "too large" not in log
