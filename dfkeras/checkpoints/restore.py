"""Loading a checkpoint into a model that is about to train."""

import logging

import keras
import numpy as np

from dfkeras.checkpoints.changes import Changes
from dfkeras.checkpoints.store import SavedState
from dfkeras.errors import DFKerasError, abridge
from dfkeras.training import Model
from dfkeras.training.older_files import with_current_names
from dfkeras.training.state import assign_saved, named_state, slot_name

log = logging.getLogger(__name__)

_STATELESS_WRAPPERS = ("Clipping", "Dropout", "Scheduled")


def restore_exactly(model: keras.Model, saved: SavedState) -> None:
    saved, state = with_current_names(saved, model), named_state(model)
    if unmatched := sorted(set(state) ^ set(saved)):
        raise DFKerasError(f"{saved.path} is of another model or optimizer. Only one has: {abridge(unmatched, 3)}")
    for name, variable in state.items():
        assign_saved(variable, saved, name)


def part_of(name: str) -> str:
    """The network or the optimizer that a variable belongs to."""
    return "/".join(name.split("/")[: 2 if name.startswith("weights/") else 3])


def restore_changed(model: Model, saved: SavedState, changes: Changes) -> dict[str, np.ndarray]:
    """Load all that still applies and say what does not. Returns the state of networks now switched off."""
    for key, (old, new) in changes.settings.items():
        log.info("Changed %s: %s -> %s", key, old, new)
    for key in sorted(changes.new_content - changes.settings.keys()):
        log.info("Changed %s: its files are not those of step %d", key, saved.step)
    saved, state = with_current_names(saved, model), named_state(model)
    previous = {key: value for key, value in saved.notes["settings"]["model"].items() if key != "type"}
    restarted = model.restarted_networks(previous)
    afresh = {f"weights/{network}" for network in restarted}
    afresh |= {
        part_of(name) for name in [*state, *saved] if name.startswith("optimizers/") and name.split("/")[1] in restarted
    }
    afresh_slots = tuple(
        slot_name(weight.path, "") for weight in model.weights if weight.path.split("/")[0] in restarted
    )
    had = {part_of(name) for name in saved} - afresh
    has = {part_of(name) for name in state}
    for name, variable in state.items():
        is_new = part_of(name) not in had and (changes.in_section("model") or name.startswith("optimizers/"))
        set_by_config = name.endswith("/learning_rate") and "optimizer.learning_rate" in changes.settings
        if not (is_new or set_by_config or name.rpartition("/")[2].startswith(afresh_slots)):
            assign_saved(variable, saved, name)

    # An average over weights that learnt other faces, or that have been replaced, would lag for long.
    if changes.new_content or any(network not in model.objectives() for network in restarted):
        for averager in model.averagers():
            averager.count.assign(0)

    resting = {
        part for part in had - has if part.startswith("weights/") or part.split("/")[1] not in model.objectives()
    }
    _report("Starting afresh", has - had)
    _report("Keeping, unused", resting)
    _report("Dropping", had - has - resting)
    return {name: saved[name] for name in saved if part_of(name) in resting}


def _report(verb: str, parts: set[str]) -> None:
    if worth_naming := sorted(part for part in parts if not part.endswith(_STATELESS_WRAPPERS)):
        log.info("%s: %s", verb, ", ".join(worth_naming))
