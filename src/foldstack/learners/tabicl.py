"""TabICL, a pretrained network that reads the training rows as it predicts. It needs an extra."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.config.sweep import Dimension
from foldstack.core.labels import Task
from foldstack.core.matrix import View
from foldstack.errors import UserError
from foldstack.learners.contract import FitFailed, Job, Learner, Shape, checked_params
from foldstack.system.checksums import checksum_file

REPOSITORY, CHECKPOINT = "jingang/TabICL", "tabicl-{}-v2-20260212.ckpt"
DEFAULTS = {"weights": None, "checksum": None, "n_estimators": 4}
ROWS_PER_PREDICTION = 10_000


class TabICL(Learner):
    """A model whose fit only keeps the rows. `weights` names a folder, or else they download."""

    keeps_rows = True
    search_space = {"n_estimators": Dimension(choices=(1, 2, 4, 8))}

    def __init__(self, params: Mapping[str, Any] | None = None) -> None:
        given = checked_params("TabICL", params or {}, {name: name for name in DEFAULTS}, ())
        self.params = DEFAULTS | given

    def pin_params(self, task: Task) -> dict[str, Any]:
        folder = self.params["weights"]
        pinned = {"weights": str(Path(folder).expanduser().resolve())} if folder else {}
        return pinned | {"checksum": _read_checksum(self._find_checkpoint(task))}

    def fit(self, job: Job) -> tuple[Artifacts, list[float]]:
        rows, labels = job.rows, job.labels
        if labels.weight is not None:
            kept = np.flatnonzero(labels.weight)
            if np.ptp(labels.weight[kept]):
                raise FitFailed("it cannot weigh its rows.")
            rows, labels = rows.take(kept), labels.take(kept)
        members = max(1, round(self.params["n_estimators"] / job.context.hurry))
        model = {"rows": rows.dense(), "y": labels.y, "seed": job.context.seed, "members": members}
        return model | {"checksum": self.pin_params(labels.task)["checksum"]}, []

    def predict(self, model: Artifacts, rows: View, task: Task, threads: int) -> np.ndarray:
        estimator = self._read_rows(model, task)
        starts = range(0, len(rows), ROWS_PER_PREDICTION)
        pieces = [rows.take(slice(start, start + ROWS_PER_PREDICTION)).dense() for start in starts]
        if task.kind == "regression":
            how = {"output_type": "quantiles", "alphas": [task.quantile]}
            how = how if task.has_absolute_loss else {}
            return np.concatenate([estimator.predict(p, **how) for p in pieces]).reshape(-1, 1)
        shares = np.concatenate([estimator.predict_proba(piece) for piece in pieces])
        return np.asarray(shares @ np.eye(len(task.classes))[estimator.classes_, -task.outputs :])

    def _read_rows(self, model: Artifacts, task: Task) -> Any:
        checkpoint = self._find_checkpoint(task)
        if _read_checksum(checkpoint) != model["checksum"]:
            raise UserError(
                f"TabICL's weights in {checkpoint} have changed since the run was trained. "
                "Restore them, or train again."
            )
        import tabicl
        import torch

        torch.set_num_threads(1)  # On more, it sums in another order.
        kind = tabicl.TabICLRegressor if task.kind == "regression" else tabicl.TabICLClassifier
        options = {"batch_size": 1, "device": "cpu", "allow_auto_download": False}
        estimator = kind(
            model["members"], model_path=checkpoint, random_state=model["seed"], **options
        )
        return estimator.fit(np.array(model["rows"]), np.array(model["y"]))

    def _find_checkpoint(self, task: Task) -> Path:
        if find_spec("tabicl") is None:
            raise UserError("TabICL needs an extra. Run: pip install tabicl")
        name = CHECKPOINT.format("regressor" if task.kind == "regression" else "classifier")
        if not self.params["weights"]:
            return _download(name)
        if not (file := Path(self.params["weights"]).expanduser() / name).is_file():
            raise UserError(f"There is no {file}. Download it from {REPOSITORY} on Hugging Face.")
        return file

    def memory(self, shape: Shape) -> int:
        rows = shape.rows + min(shape.rows, ROWS_PER_PREDICTION)
        return int(6e8 + rows * (shape.width + 8) * 5_000)

    def seconds(self, shape: Shape) -> float:
        """Count the training rows twice, as they are read for validation rows and for test rows."""
        by_row = 6e-4 + shape.width * 4e-5 + shape.rows * 3e-7
        members = max(1, round(self.params["n_estimators"] / shape.hurry))
        return float(2 + 2.2 * shape.rows * by_row * members)


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    # A file's name holds its version, so a copy that is here need not be checked online.
    with suppress(OSError):
        return Path(hf_hub_download(REPOSITORY, name, local_files_only=True))
    try:
        return Path(hf_hub_download(REPOSITORY, name))
    except Exception as error:  # The hub and its HTTP client each have their own.
        raise UserError(
            f"TabICL's {name} cannot be downloaded from {REPOSITORY} on Hugging Face. Check your "
            "connection, or set params.weights to a folder that holds the file."
        ) from error


def _read_checksum(file: Path) -> str:
    status = file.stat()
    return _compute_checksum(file, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=4)
def _compute_checksum(file: Path, size: int, changed: int) -> str:
    return checksum_file(file)
