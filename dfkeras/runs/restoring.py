"""Loading a checkpoint into a model whose settings may have changed since."""

import logging
from typing import Any

import numpy as np

from dfkeras.checkpoints import SavedState
from dfkeras.config.families import model_class
from dfkeras.errors import DFKerasError, abridge, suggest
from dfkeras.runs.folder import RunFolder
from dfkeras.settings.training import InitFromSettings
from dfkeras.training import Model
from dfkeras.training.state import assign_saved, load_results, named_state, slot_name

log = logging.getLogger(__name__)


def model_of(saved: SavedState, precision: str) -> Model:
    settings = dict(saved.notes["settings"]["model"])
    seed = saved.notes["settings"]["train"]["seed"]
    model: Model = model_class(settings.pop("type"))(precision=precision, seed=seed, **settings)
    load_results(model.weights, saved)
    return model


def _part(name: str) -> str:
    """The network or the optimizer that a variable belongs to."""
    return "/".join(name.split("/")[: 2 if name.startswith("weights/") else 3])


def resume(model: Model, saved: SavedState, changes: dict[str, tuple[Any, Any]]) -> dict[str, np.ndarray]:
    """Load all that still applies and say what does not. Returns the state of networks now switched off."""
    for key, (old, new) in changes.items():
        log.info("Changed %s: %s -> %s", key, old, new)
    state = named_state(model)
    restarted = model.restarted_networks({k: v for k, v in saved.notes["settings"]["model"].items() if k != "type"})
    afresh = {f"weights/{network}" for network in restarted}
    afresh |= {
        _part(name) for name in [*state, *saved] if name.startswith("optimizers/") and name.split("/")[1] in restarted
    }
    afresh_slots = tuple(
        slot_name(weight.path, "") for weight in model.weights if weight.path.split("/")[0] in restarted
    )
    had, has = {_part(name) for name in saved} - afresh, {_part(name) for name in state}
    model_changed = any(key.startswith("model.") for key in changes)
    for name, variable in state.items():
        is_new = _part(name) not in had and (model_changed or name.startswith("optimizers/"))
        set_by_config = name.endswith("/learning_rate") and "optimizer.learning_rate" in changes
        if not (is_new or set_by_config or name.rpartition("/")[2].startswith(afresh_slots)):
            assign_saved(variable, saved, name)
    for averager in model.averagers() if any(network not in model.objectives() for network in restarted) else []:
        averager.count.assign(0)

    def is_resting(part: str) -> bool:
        return part.startswith("weights/") or part.split("/")[1] not in model.objectives()

    for verb, parts in (
        ("Starting afresh", has - had),
        ("Keeping, unused", {part for part in had - has if is_resting(part)}),
        ("Dropping", {part for part in had - has if not is_resting(part)}),
    ):
        if worth_naming := sorted(part for part in parts if not part.endswith(("Clipping", "Dropout", "Scheduled"))):
            log.info("%s: %s", verb, ", ".join(worth_naming))
    return {name: saved[name] for name in saved if _part(name) in had - has and is_resting(_part(name))}


def start_from(model: Model, source: InitFromSettings) -> None:
    saved = RunFolder(source.run).newest()
    shared = [name for name in model.networks if f"weights/{name}" in map(_part, saved)]
    for name in set(source.parts or []) - set(shared):
        raise DFKerasError(f"init_from.parts: {name!r} is not a network of both models. {suggest(name, shared)}")
    taken = shared if source.parts is None else source.parts
    if not taken:
        raise DFKerasError(f"init_from: {source.run} has no network in common with this model.")
    theirs = saved.notes["settings"]["model"]
    centred = getattr(model.settings, "center_input", None)
    if "encoder" in taken and theirs.get("center_input", centred) != centred:
        raise DFKerasError(f"init_from: that encoder needs model.center_input={str(not centred).lower()}.")
    try:
        load_results((weight for name in taken for weight in model.networks[name].weights), saved)
    except DFKerasError as error:
        raise DFKerasError(f"init_from: {error} Match its settings, or leave that network out of `parts`.") from None
    model.wants_first_weights = False
    rest = [name for name in model.networks if name not in taken]
    log.info(
        "Took %s from %s at step %d.%s",
        abridge(taken),
        source.run,
        saved.step,
        f" New: {abridge(rest)}." if rest else "",
    )


def freeze(model: Model, names: list[str]) -> None:
    for name in names:
        if name not in model.networks:
            raise DFKerasError(f"init_from.freeze: there is no network {name!r}. {suggest(name, model.networks)}")
        model.networks[name].trainable = False
    if not model.trained_weights():
        raise DFKerasError("init_from.freeze leaves nothing to train.")
    if names:
        log.info("Frozen: %s", abridge(names))
