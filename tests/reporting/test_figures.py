from pathlib import Path
from typing import get_args

import pytest
from matplotlib.text import Text
from reporting.documents import ACCURACY, EPS, manifest, row, run

from fastat.formats.study import Figure
from fastat.reporting.build import build_report
from fastat.reporting.figures import draw
from fastat.reporting.study import Study


def drawn(kind, *rows, **fields):
    """The figure, and all its text."""
    figure = draw(Study.load(manifest(*rows, **fields)), kind)
    return figure, " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())


@pytest.mark.parametrize("kind", get_args(Figure))
def test_each_kind_is_written_with_users_text_and_the_miniature_label(kind):
    rows = [row(r"_a $\nonsense$", run(epochs=3, miniature=True, monitor_every=10))]
    build_report([manifest(*rows, figures=[kind])], Path("out"))
    assert Path(f"out/study/{kind}.png").read_bytes().startswith(b"\x89PNG")
    assert Path(f"out/study/{kind}.pdf").read_bytes().startswith(b"%PDF")
    text = drawn(kind, *rows)[1]
    assert "Not a result to publish" in text and r"_a $\nonsense$" in text


@pytest.mark.parametrize("kind", ["collapse-epochs", "collapse-detail", "curves"])
def test_a_collapse_that_did_not_occur_is_said(kind):
    assert "no collapse occurred" in drawn(kind, row("a", run(epochs=3, monitor_every=10)))[1].lower()


def test_collapse_epochs_count_each_seeds_first_collapse():
    events = [[("collapse", 250)], [("collapse", 300), ("recovery", 320), ("collapse", 900)], [("collapse", 701)], []]
    figure, text = drawn("collapse-epochs", row("a", *(run(seed=i, events=e, epochs=9) for i, e in enumerate(events))))
    assert {round(bar.get_center()[0]): bar.get_height() for bar in figure.axes[0].patches} == {3: 2, 8: 1}
    assert "3 of 4 seeds collapsed" in text


def test_the_detail_is_of_the_first_seed_that_collapsed():
    seeds = [run(seed=seed, events=[("collapse", 1000)] * seed, epochs=20, monitor_every=10) for seed in (0, 1)]
    figure, text = drawn("collapse-detail", row("a", *seeds))
    assert list(figure.axes[0].lines[0].get_xdata()) == list(range(800, 1201, 10))
    assert "seed 1: no recovery occurred" in text


def test_robustness_is_drawn_against_minutes_with_collapsed_seeds_apart():
    fallen = run(seed=1, events=[("collapse", 500)], last=ACCURACY | {"autoattack": 0.0}, seconds=120)
    figure, text = drawn("robustness-time", row("a", run(), fallen), checkpoints=["last"])
    assert [points[0].get_xydata().tolist() for points in figure.axes[0].containers] == [[[10, 45]], [[2, 0]]]
    assert "a, seed 1 (collapsed)" in text


def test_accuracy_is_drawn_against_pixel_levels():
    figure, _ = drawn("accuracy-radius", row("a", run(radii=[EPS, 0])))
    assert figure.axes[0].containers[0][0].get_xydata().ravel() == pytest.approx([0, 80, 8, 45])
