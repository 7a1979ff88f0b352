"""A real MLflow server on loopback."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager

SERVE = """
import signal, sys
from fastat.reporting.ui import serve
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs inherit it as ignored
serve(int(sys.argv[1]), lambda: print("refreshed"))
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def served(port):
    """The real `mlflow server` on mlflow.db, as `fastat ui` runs it. Yields the process and its first lines."""
    environment = {key: value for key, value in os.environ.items() if key != "MLFLOW_TRACKING_URI"}
    command = [sys.executable, "-c", SERVE, str(port)]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline() + process.stdout.readline()
        finally:
            process.terminate()
