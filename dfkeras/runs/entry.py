"""`fit`, `load` and `evaluate`, which check what they can before TensorFlow loads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dfkeras.checkpoints import SavedState
from dfkeras.config import Config, load_config, parse_config
from dfkeras.config.reading import apply_overrides
from dfkeras.config.schema import Stage
from dfkeras.errors import DFKerasError
from dfkeras.files import PathLike
from dfkeras.progress import import_quietly
from dfkeras.runs.folder import RunFolder
from dfkeras.settings.base import DRAWN_PREFIX


class Interrupted(KeyboardInterrupt):
    """A signal stopped training, and the last step was saved."""

    def __init__(self, signal: int) -> None:
        self.signal = signal


def fit(config: PathLike | dict[str, Any] | Config, *overrides: str, callbacks: Sequence[Any] = ()) -> Any:
    """Train as `dfkeras fit` does, or carry on, and return the model.

    Args:
        config: a YAML file, a run folder, or the same as a dict.
        overrides: such as `"train.steps=500"`.
        callbacks: further Keras callbacks.
    """
    if isinstance(config, dict):
        config = parse_config(apply_overrides(dict(config), overrides))
    elif not isinstance(config, Config):
        config = load_config(config, overrides)
    folder = RunFolder(config.output)
    folder.refuse_foreign_files()
    for stage in config.stages:
        _require_inputs(stage)
    saved = folder.checkpoints.newest()
    if saved:
        config.stage_at(saved.step)[0].changes_from(_settings_of(saved))
    return import_quietly("dfkeras.runs.training").train(config, folder, saved, callbacks)


def load(run: PathLike, precision: str = "float32") -> Any:
    """The model of a run's newest whole checkpoint, with the weights that its results come from."""
    saved = RunFolder(run).newest()
    return import_quietly("dfkeras.runs.restoring").model_of(saved, precision)


def evaluate(run: PathLike, *overrides: str) -> dict[str, float]:
    """Held-out figures of a run. Overrides such as `"data.src=other"` score other pictures."""
    saved = RunFolder(run).newest()
    stage, _ = load_config(Path(run), overrides).stage_at(max(saved.step - 1, 0))
    stage.changes_from(saved.notes["settings"])
    _require_inputs(stage)
    return dict(import_quietly("dfkeras.runs.evaluation").evaluate_model(load(run), stage))


def load_segmenter(run: PathLike) -> Any:
    model = load(run)
    if not hasattr(model, "segment"):
        raise DFKerasError(f"{run} is not a segmenter. To apply a swap model, use `dfkeras merge`.")
    model.refuse_pretraining()
    return model


def _settings_of(saved: SavedState) -> dict[str, Any]:
    if "settings" not in saved.notes:
        raise DFKerasError(f"{saved.path} was saved by a script, not by `dfkeras fit`. Choose another output.")
    return dict(saved.notes["settings"])


def _require_inputs(stage: Stage) -> None:
    for key in stage.data.path_keys():
        value = getattr(stage.data, key) or []
        for location in value if isinstance(value, list) else [value]:
            if not location.startswith(DRAWN_PREFIX) and not Path(location).exists():
                raise DFKerasError(f"data.{key}: {location} does not exist.")
