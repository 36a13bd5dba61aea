"""From whatever names a config (a YAML file, a run, a checkpoint, a .keras file) to what the user has said."""

import contextlib
import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dfkeras.checkpoints import CheckpointFolder, SavedState, is_model_file
from dfkeras.checkpoints.rescue import newest_or_rescued
from dfkeras.config.fixed import fixed_settings
from dfkeras.config.given import Given, without_derived
from dfkeras.config.reading import apply_overrides, blaming, read_yaml
from dfkeras.config.saved import SavedModel, open_saved, saved_model
from dfkeras.config.schema import Config, check_outline, parse_config
from dfkeras.files import PathLike

CONFIG_FILE = "config.yaml"


@dataclasses.dataclass(frozen=True)
class Request:
    """A config as the user gave it, before overrides and checks."""

    values: dict[str, Any]
    folder: Path
    """Where its relative paths start."""
    origin: Path | None = None
    """The file that it came from."""
    is_stored: bool = False
    """It is what a run remembers, and not a config of the user's own."""
    checkpoint: SavedState | None = None
    """The one checkpoint that the user named."""

    def output(self, overrides: Iterable[str]) -> Path:
        with self._blaming():
            own = [override for override in overrides if override.startswith("output=")]
            sections: dict[str, Any] = {"model": {}, "data": {}}  # other overrides may yet supply these
            return Path(check_outline(sections | apply_overrides(self.values, own), self.folder).output)

    def resolve(self, overrides: Iterable[str] = (), trained: Mapping[str, Any] | None = None) -> Config:
        with self._blaming():
            return parse_config(apply_overrides(self.values, overrides), self.folder, trained)

    def _blaming(self) -> contextlib.AbstractContextManager[None]:
        return blaming(self.origin) if self.origin else contextlib.nullcontext()


def load_config(path: PathLike, overrides: Iterable[str] = ()) -> Config:
    """Read a config file, or the config of a run folder or of one of its checkpoints."""
    return read_request(path).resolve(overrides)


def read_request(path: PathLike) -> Request:
    path = Path(path).expanduser()
    if is_model_file(path):
        saved = open_saved(path)
        request = request_of(saved)
        if saved.is_from_run:
            return dataclasses.replace(request, checkpoint=saved.state)
        return dataclasses.replace(request, values=request.values | {"init_from": str(path.absolute())})
    lacks_config = path.is_dir() and not (path / CONFIG_FILE).exists()
    if lacks_config and (newest := newest_or_rescued(CheckpointFolder(path / "checkpoints"))):
        return request_of(saved_model(newest), path.resolve())
    path = path / CONFIG_FILE if path.is_dir() else path
    folder = path.absolute().parent
    with blaming(path):
        values = read_yaml(path)
        if path.name == CONFIG_FILE and values.get("output") == "." and "format" in values:
            return Request(without_derived(values, Given.read(folder), folder), folder, path, is_stored=True)
    return Request(values, folder, path)


def request_of(saved: SavedModel, run: Path | None = None) -> Request:
    """What a saved model knows of its own config. Only a checkpoint of a run knows more than the model."""
    if not (saved.state and saved.is_from_run):
        values = {"model": dict(saved.settings), "data": {}, "train": {"seed": saved.seed}}
        return Request(values, Path.cwd(), saved.path)
    notes, run = saved.state.notes, run or saved.run
    with blaming(saved.path):
        if given := Given.parse(notes.get("given")):
            values = given.located(given.values, run or Path(given.folder))
            values["model"] = fixed_settings(saved.settings) | values["model"]
        else:
            values = without_derived(notes["settings"] | {"output": "."}, None, Path.cwd())
    values.pop("output", None)
    return Request(values | ({"output": str(run)} if run else {}), Path.cwd(), saved.path, is_stored=True)
