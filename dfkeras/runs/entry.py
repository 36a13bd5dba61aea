"""`fit`, `load` and `evaluate`, which check what they can before TensorFlow loads."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dfkeras.config import Config
from dfkeras.config.loading import Request, read_request, request_of
from dfkeras.config.saved import from_keras_config, open_saved
from dfkeras.errors import DFKerasError
from dfkeras.files import PathLike
from dfkeras.progress import import_quietly
from dfkeras.runs.plan import make_plan, require_inputs


def fit(config: PathLike | dict[str, Any] | Config, *overrides: str, callbacks: Sequence[Any] = ()) -> Any:
    """Train as `dfkeras fit` does, or carry on, and return the model.

    Args:
        config: a YAML file, or the same as a dict; or a run folder, a checkpoint or a .keras file.
        overrides: such as `"train.steps=500"`.
        callbacks: further Keras callbacks.

    Raises:
        Interrupted: after saving, if a signal stopped training.
    """
    if isinstance(config, Config):
        request = Request(config.given, Path.cwd())
    elif isinstance(config, dict):
        request = Request(config, Path.cwd())
    elif isinstance(config, str | os.PathLike):
        request = read_request(config)
    else:
        raise DFKerasError(f"fit takes a path or a dict, not {type(config).__name__}. A model has its own `fit`.")
    plan = make_plan(request, overrides)
    return import_quietly("dfkeras.runs.training").train(plan, callbacks)


def load(run: Any, precision: str = "float32") -> Any:
    """A model with the weights that results come from, and no optimizer.

    Args:
        run: a run folder, one checkpoint, a .keras file, or a model to copy. Of a run's checkpoints
            it takes the newest, unless an earlier one has a much better `val_loss`.
    """
    if not isinstance(run, str | os.PathLike):
        return import_quietly("dfkeras.runs.restoring").copy_of(run, precision)
    saved = open_saved(run)
    return import_quietly("dfkeras.runs.restoring").model_of(saved, precision)


def evaluate(run: Any, *overrides: str) -> dict[str, float]:
    """Held-out figures of what `load` takes from `run`. Overrides such as `"data.src=other"` score other pictures."""
    model = None if isinstance(run, str | os.PathLike) else load(run)
    saved = open_saved(run) if model is None else from_keras_config(Path("The model"), model.described(), None)
    request = read_request(run) if saved.is_from_run and Path(run).expanduser().is_dir() else request_of(saved)
    if not (saved.is_from_run or overrides):
        raise DFKerasError(f"{saved.path} does not say what it learnt from. Name the data: see `dfkeras init FAMILY`.")
    config = request.resolve([*overrides, "output=."], saved.settings)
    stage, _ = config.stage_at(max(saved.state.step - 1, 0) if saved.state else 0)
    require_inputs(stage)
    if model is None:
        model = import_quietly("dfkeras.runs.restoring").model_of(saved, "float32")
    return dict(import_quietly("dfkeras.runs.evaluation").evaluate_model(model, stage))


def load_segmenter(run: Any) -> Any:
    model = load(run)
    if not hasattr(model, "segment"):
        raise DFKerasError(f"{run} is not a segmenter. To apply a swap model, use `dfkeras merge`.")
    model.refuse_pretraining()
    return model
