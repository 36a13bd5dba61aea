"""Which model a run folder, a checkpoint or a .keras file holds. Finding out does not load TensorFlow."""

import dataclasses
import json
import zipfile
from pathlib import Path
from typing import Any

from dfkeras.checkpoints import SavedState, open_results
from dfkeras.config.families import family_of
from dfkeras.errors import DFKerasError
from dfkeras.files import PathLike

_MOST_CONFIG_BYTES = 10_000_000


@dataclasses.dataclass(frozen=True)
class SavedModel:
    path: Path
    settings: dict[str, Any]
    """The `model:` section, with its `type`."""
    seed: int
    state: SavedState | None
    """None for a .keras file."""

    @property
    def is_from_run(self) -> bool:
        """As against from a script, which leaves no config."""
        return self.state is not None and "settings" in self.state.notes

    @property
    def run(self) -> Path | None:
        """The run folder that it lies in."""
        folder = self.path.absolute().parent
        return folder.parent.resolve() if self.is_from_run and folder.name == "checkpoints" else None


def open_saved(path: PathLike, newest: bool = False) -> SavedModel:
    """Of a folder, the checkpoint that results come from, or with `newest` the one that training goes on from."""
    path = Path(path).expanduser()
    if path.suffix.lower() == ".keras" and path.is_file():
        return from_keras_config(path, _read_keras_config(path), None)
    return saved_model(open_results(path, newest))


def saved_model(state: SavedState) -> SavedModel:
    if settings := state.notes.get("settings"):
        return SavedModel(state.path, settings["model"], settings["train"]["seed"], state)
    return from_keras_config(state.path, state.notes.get("model"), state)


def _read_keras_config(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive, archive.open("config.json") as member:
            return json.loads(member.read(_MOST_CONFIG_BYTES))
    except (zipfile.BadZipFile, KeyError, ValueError, RecursionError) as error:
        raise DFKerasError(f"{path} is damaged, or is not a .keras file.") from error


def from_keras_config(path: Path, serialized: Any, state: SavedState | None) -> SavedModel:
    try:
        settings = dict(serialized["config"])
        seed = settings.pop("seed")
        del settings["precision"], settings["name"]
        family = family_of(str(serialized["module"]), str(serialized["class_name"]))
    except (KeyError, TypeError, ValueError):
        raise DFKerasError(
            f"{path} does not say which dfkeras model it holds. Open it from the script that saved it."
        ) from None
    return SavedModel(path, {"type": family} | settings, seed, state)
