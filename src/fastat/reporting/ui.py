"""Serves MLflow's own interface on this machine."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from fastat.errors import FastatError
from fastat.progress import console
from fastat.reporting.tracking import ENVIRONMENT, connect, is_server, require_answer, tracking_uri, without_password

_HOST = "127.0.0.1"
_REFRESH_SECONDS = 30
_START_SECONDS = 120
_STOP_SECONDS = 10


def serve(port: int, refresh: Callable[[], object]) -> None:
    """Serve until Ctrl-C or SIGTERM, calling `refresh` first and then at intervals. A remote server is only named."""
    uri = tracking_uri()
    if is_server(uri):
        refresh()
        print(_runs_page(without_password(uri), uri))
        return
    _require_free(port)
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            refresh()
            _run_server(uri, port, refresh)
    finally:
        signal.signal(signal.SIGTERM, previous)


def _run_server(uri: str, port: int, refresh: Callable[[], object]) -> None:
    address = f"http://{_HOST}:{port}"
    page = _runs_page(address, uri)
    options = ["--host", _HOST, "--port", str(port), "--workers", "1", "--uvicorn-opts", "--log-level error"]
    off = dict.fromkeys(["MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "MLFLOW_ENABLE_AI_GATEWAY"], "false")
    server = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts", *options],
        env=os.environ | ENVIRONMENT | off | {"MLFLOW_BACKEND_STORE_URI": uri, "PYTHONWARNINGS": "ignore"},
        stdout=subprocess.DEVNULL,
        process_group=0,  # MLflow starts the web server as a child, and both must stop
    )
    try:
        _await_start(server, address)
        print(f"MLflow is at {page}\nPress Ctrl-C to stop it.", flush=True)
        while True:
            with suppress(subprocess.TimeoutExpired):
                raise FastatError(f"the MLflow server stopped with status {server.wait(_REFRESH_SECONDS)}")
            try:
                refresh()
            except FastatError as error:
                console.print(f"not refreshed: {error}")
    finally:
        _stop(server)


def _runs_page(address: str, uri: str) -> str:
    with connect(uri) as (_, experiment):
        return f"{address.rstrip('/')}/#/experiments/{experiment}/runs?workflowType=machine_learning"


def _require_free(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except (OSError, OverflowError):
        raise FastatError(f"port {port} is in use or not allowed; choose another with --port") from None


def _await_start(server: "subprocess.Popen[bytes]", address: str) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(FastatError):
            return require_answer(address)
        time.sleep(0.3)
    raise FastatError("the MLflow server did not start")


def _stop(server: "subprocess.Popen[bytes]") -> None:
    """End the server's process group, by force if it lingers."""
    deadline = time.monotonic() + _STOP_SECONDS
    with suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGTERM)
        while time.monotonic() < deadline:
            server.poll()
            os.killpg(server.pid, 0)
            time.sleep(0.1)
        os.killpg(server.pid, signal.SIGKILL)
    server.wait()
