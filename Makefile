PYTHON ?= python3
IN_VENV := . .venv/bin/activate &&

.PHONY: run test test-slow gpu lint lock

run: .venv/.ready  ## The main job: build the studies chosen in params.yaml
	$(IN_VENV) dvc repro

test: .venv/.ready  ## All but the slow tests; those that need SLURM or a GPU are skipped without one
	$(IN_VENV) pytest -n auto --maxprocesses 4 --dist loadgroup -m "not slow"

test-slow: .venv/.ready
	$(IN_VENV) pytest -n auto --maxprocesses 4 --dist loadgroup -m slow

gpu: .venv/.ready  ## Every GPU test and benchmark, as a table. DATA names a prepared CIFAR-10.
	$(IN_VENV) python benchmarks/gpu.py $(if $(DATA),--data "$(DATA)")

lint: .venv/.ready
	$(IN_VENV) ruff check . && ruff format --check . && mypy && snakefmt --check Snakefile workflow && lint-imports

lock:  ## After changing the dependencies in pyproject.toml; needs uv
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11.4 --no-annotate -o requirements.lock

.venv/.ready: requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11, 4) and "fastat needs Python 3.11.4 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --no-deps -r requirements.lock
	.venv/bin/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
