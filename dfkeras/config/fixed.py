"""Whether settings fit weights that exist already: on resuming, on importing and under `init_from`."""

from collections.abc import Iterable, Mapping
from typing import Any

from dfkeras.config.families import settings_class
from dfkeras.errors import DFKerasError

ModelSection = Mapping[str, Any]
"""A `model:` section, with its `type`."""


def fixed_settings(model: ModelSection) -> dict[str, Any]:
    fixed = settings_class(model["type"]).fixed
    return {key: value for key, value in model.items() if key in fixed}


def refuse_changed_model(trained: ModelSection, wanted: ModelSection) -> None:
    """For taking over all of a model."""
    if trained["type"] != wanted["type"]:
        changes = _differences({"type": trained["type"]}, wanted)
    else:
        old = fixed_settings(trained)
        for key in settings_class(trained["type"]).path_keys():
            if old.get(key) and wanted.get(key):  # first weights may move, since they are not read again
                del old[key]
        changes = _differences(old, wanted)
    if changes:
        raise DFKerasError(
            f"A run cannot change {changes}. Set it back, or choose a new output (init_from can take weights along)."
        )


def refuse_changed_networks(trained: ModelSection, wanted: ModelSection, networks: Iterable[str]) -> None:
    """For taking over some networks, perhaps of another family. Loading them checks their shapes."""
    for network in networks:
        old, new = (settings_class(model["type"]).meaning(dict(model), network) for model in (trained, wanted))
        if changes := _differences(old, new):
            raise DFKerasError(f"The weights of {network} would be misread after changing {changes}.")


def _differences(old: ModelSection, new: ModelSection) -> str:
    changed = [key for key in old if key in new and old[key] != new[key]]
    return "; ".join(f"model.{key} from {old[key]!s:.60} to {new[key]!s:.60}" for key in changed)
