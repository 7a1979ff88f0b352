"""What the workflow itself costs: planning and status for the papers and for ten times their runs, and a dead server.

Usage: python benchmarks/overheads.py
"""

import os
import re
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import yaml

from fastat.workflow.scaffold import init


def timed(folder: Path, command: str, **environment: str) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run(command.split(), cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return time.perf_counter() - started, done.stdout + done.stderr


def study_folder(folder: Path, times: int) -> Path:
    """A copy of the workflow in which each of the papers' studies has `times` as many seeds."""
    init(folder)
    for path in (folder / "workflow/studies").glob("*.yaml"):
        papers = yaml.safe_load(path.read_text())
        for study in papers["studies"].values():
            study["seeds"] = [seed + 25 * repeat for seed in study.get("seeds", [0]) for repeat in range(times)]
        path.write_text(yaml.safe_dump(papers))
    return folder


def main() -> None:
    targets = "all_tables all_figures"
    with tempfile.TemporaryDirectory() as scratch:
        print("| Trainings | `snakemake -n` | With the SLURM profile | `fastat status` |\n|---|---|---|---|")
        for times in 1, 10:
            folder = study_folder(Path(scratch, str(times)), times)
            local, jobs = timed(folder, f"snakemake {targets} -n")
            cluster, _ = timed(folder, f"snakemake {targets} -n --profile cluster/slurm")
            status, _ = timed(folder, f"fastat status {targets}")
            runs = int(re.findall(r"^train +(\d+)", jobs, re.MULTILINE)[0])
            print(f"| {runs:,} | {local:.1f} s | {cluster:.1f} s | {status:.1f} s |")

        with socket.socket() as unanswered:
            unanswered.bind(("127.0.0.1", 0))
            dead = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{unanswered.getsockname()[1]}"}
            for name, environment in ("the default store", {}), ("a server that is down", dead):
                folder = study_folder(Path(scratch, name), 1)
                seconds, _ = timed(folder, "snakemake --config miniature=true", **environment)
                print(f"The miniature demo, with {name}: {seconds:.1f} s")


if __name__ == "__main__":
    main()
