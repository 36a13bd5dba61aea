"""Making models from saved weights: for their results, or to start a new run from."""

import logging
from collections.abc import Iterable

import keras

from dfkeras.checkpoints.restore import part_of
from dfkeras.config.families import model_class
from dfkeras.config.fixed import refuse_changed_networks
from dfkeras.config.saved import SavedModel, open_saved
from dfkeras.config.schema import Stage
from dfkeras.errors import DFKerasError, abridge, suggest
from dfkeras.settings.training import InitFromSettings
from dfkeras.training import Model
from dfkeras.training.older_files import with_current_names
from dfkeras.training.state import load_results

log = logging.getLogger(__name__)


def model_of(saved: SavedModel, precision: str) -> Model:
    settings = dict(saved.settings)
    kind = model_class(settings.pop("type"))
    if saved.state is None:
        try:
            stored = keras.saving.load_model(saved.path)
        except Exception as error:  # Keras and HDF5 have many kinds
            raise DFKerasError(f"Cannot load {saved.path}: {str(error).strip()[:300]}") from error
        return copy_of(stored, precision)
    model: Model = kind(precision=precision, seed=saved.seed, **settings)
    load_results(model.weights, with_current_names(saved.state, model))
    return model


def copy_of(model: object, precision: str) -> Model:
    if not isinstance(model, Model):
        raise DFKerasError(f"Expected a run folder, a checkpoint, a .keras file or a dfkeras model, not {model!r:.80}.")
    copy = type(model).from_config(model.get_config() | {"precision": precision})
    copy.set_weights(model.get_weights())
    copy.wants_first_weights = False
    return copy


def start_from(model: Model, stage: Stage, source: InitFromSettings) -> None:
    try:
        saved = open_saved(source.run)
        taken = _take_networks(model, stage, saved, source.parts)
    except DFKerasError as error:
        raise DFKerasError(f"init_from: {error}") from None
    model.wants_first_weights = False
    message = f"Took {abridge(taken)} from {saved.path}."
    if rest := [name for name in model.networks if name not in taken]:
        message += f" New: {abridge(rest)}."
    log.info("%s", message)


def _take_networks(model: Model, stage: Stage, saved: SavedModel, parts: list[str] | None) -> list[str]:
    if saved.state is None:
        donor = model_of(saved, "float32")
        theirs = set(donor.networks)
    else:
        state = with_current_names(saved.state, model)
        theirs = {part_of(name).removeprefix("weights/") for name in state}
    shared = [name for name in model.networks if name in theirs]
    taken = shared if parts is None else parts
    for name in taken:
        if name not in shared:
            raise DFKerasError(f"{name!r} in `parts` is not a network of both models. {suggest(name, shared)}")
    if not taken:
        raise DFKerasError(f"{saved.path} has no network in common with this model.")
    weights = [weight for name in taken for weight in model.networks[name].weights]
    try:
        refuse_changed_networks(saved.settings, stage.to_dict()["model"], taken)
        if saved.state is None:
            _copy_weights(weights, donor)
        else:
            load_results(weights, state)
    except DFKerasError as error:
        raise DFKerasError(f"{error} Match its settings, or leave that network out of `parts`.") from None
    return taken


def _copy_weights(weights: Iterable[keras.Variable], donor: Model) -> None:
    theirs = {weight.path: weight for weight in donor.weights}
    for weight in weights:
        if weight.path not in theirs or theirs[weight.path].shape != weight.shape:
            raise DFKerasError(f"It has no {weight.path} of shape {tuple(weight.shape)}.")
        weight.assign(theirs[weight.path].numpy())


def freeze(model: Model, names: list[str]) -> None:
    for name in names:
        if name not in model.networks:
            raise DFKerasError(f"init_from.freeze: there is no network {name!r}. {suggest(name, model.networks)}")
        model.networks[name].trainable = False
    if not model.trained_weights():
        raise DFKerasError("init_from.freeze leaves nothing to train.")
    if names:
        log.info("Frozen: %s", abridge(names))
