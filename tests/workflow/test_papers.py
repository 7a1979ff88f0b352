"""Every table and figure of both papers, in miniature, on generated stand-ins for the four data sets."""

import csv
import shutil

import pytest
import yaml
from generated import write_source

from fastat.workflow.studies import Experiment

SMALLEST = {"epochs": 1, "train_limit": 8, "batch_size": 4, "val_size": 2, "width": 2, "test_images": 2, "seeds": 1}


@pytest.mark.slow
def test_all_tables_and_figures(folder, tmp_path, server_down):
    names = "cifar10", "cifar100", "tiny-imagenet", "imagenet"
    sources = {name: str(write_source(name, tmp_path / name, train=2, test=1)) for name in names}
    folder.env["MLFLOW_TRACKING_URI"] = server_down
    folder.configure({"sources": sources, "miniature": SMALLEST})
    for path in folder.files("workflow/studies/*.yaml"):  # after one epoch, last is best
        papers = yaml.safe_load(path.read_text())
        for study in papers["studies"].values():
            study.setdefault("checkpoints", ["best"])
        path.write_text(yaml.safe_dump(papers, sort_keys=False))
    folder.run("snakemake", "all_tables", "all_figures", timeout=1500)

    experiment, page = Experiment({}), (folder.path / "results/report.html").read_text()
    built = experiment.named(["all_tables", "all_figures"])
    assert len(built) == 20
    for name in built:
        study, made = experiment.studies[name], folder.path / "results" / name
        assert study.source.title.partition(":")[2][:12] in page
        for figure in study.source.figures:
            assert (made / f"{figure}.png").stat().st_size and (made / f"{figure}.pdf").stat().st_size
        if study.source.table:
            with (made / "table.csv").open() as stream:
                cells = list(csv.DictReader(stream))
            assert {cell["method"] for cell in cells} == {line.label for line in study.lines}
            assert {(cell["miniature"], cell["source"]) for cell in cells} == {("True", "fastat")}
            if shutil.which("pdflatex"):
                folder.run("pdflatex", "-halt-on-error", "-output-directory", tmp_path, f"results/{name}/table.tex")
    assert folder.epochs_trained() == len(folder.files("runs/*"))


def test_a_table_without_its_data_says_how_to_add_it(folder, server_down):
    folder.env["MLFLOW_TRACKING_URI"] = server_down
    output = " ".join(folder.run("snakemake", "jia-table-5").split())
    assert "Left out jia-table-5" in output and "sources: {imagenet:" in output
