"""The connection to MLflow: quiet, impatient, and without telemetry."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from fastat.errors import FastatError

if TYPE_CHECKING:
    from mlflow import MlflowClient

ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",  # a pooled connection would outlive a deleted database
}
_PATIENCE = 1.5  # seconds


def tracking_uri() -> str:
    """MLFLOW_TRACKING_URI, or else mlflow.db in the working folder."""
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{Path('mlflow.db').absolute()}"


def experiment_name() -> str:
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or "fastat"


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def without_password(text: str) -> str:
    return re.sub(r"://[^/@\s]*@", "://", text)


def require_answer(uri: str) -> None:
    """Refuse a server that is down or silent, sooner than MLflow can even be imported."""
    import requests

    try:
        with suppress(requests.exceptions.SSLError):  # it answered, and MLflow has its own certificate settings
            requests.get(f"{uri.rstrip('/')}/health", timeout=_PATIENCE, allow_redirects=False)
    except requests.RequestException:
        raise FastatError(f"the MLflow server at {without_password(uri)} does not answer") from None


@contextmanager
def connect(uri: str) -> Iterator[tuple["MlflowClient", str]]:
    """Yield a client and the id of the experiment, which is made if need be. MLflow's faults become one line."""
    os.environ.update(ENVIRONMENT)
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException
    from mlflow.tracking._tracking_service.utils import _tracking_store_registry
    from sqlalchemy.exc import SQLAlchemyError

    # MLflow makes a database's tables only when it first opens it; the file may have been deleted since.
    _tracking_store_registry._get_store_with_resolved_uri.cache_clear()
    try:
        client = MlflowClient(uri)
        experiment = client.get_experiment_by_name(experiment_name())
        if experiment is None:
            kind = {"mlflow.experimentKind": "custom_model_development"}  # training runs, not the GenAI view
            yield client, client.create_experiment(experiment_name(), tags=kind)
        else:
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
            yield client, experiment.experiment_id
    except (MlflowException, SQLAlchemyError) as error:
        reason = str(error).strip().partition("\n")[0][:300]
        raise FastatError(without_password(f"MLflow at {uri} failed: {reason}")) from None
