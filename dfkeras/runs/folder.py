"""The layout of a run folder, and the right to write in it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from dfkeras.checkpoints import CheckpointFolder, SavedState
from dfkeras.config import Config
from dfkeras.config.reading import dump_yaml
from dfkeras.errors import DFKerasError
from dfkeras.files import PARTIAL_PREFIX, PathLike, remove, write_text

_HEADER = "# Every setting of this run, rewritten by each `dfkeras fit`.\n"


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        self.config, self.metrics = self.path / "config.yaml", self.path / "metrics.csv"
        self.previews, self.checkpoints = self.path / "previews", CheckpointFolder(self.path / "checkpoints")

    def newest(self) -> SavedState:
        saved = self.checkpoints.newest()
        if saved is None or "settings" not in saved.notes:
            raise DFKerasError(f"{self.path} is not a run folder: it has no checkpoint from `dfkeras fit` or `import`.")
        return saved

    def refuse_foreign_files(self) -> None:
        """A folder that is not a run may hold a config.yaml or metrics.csv that is not ours to replace."""
        if self.path.is_file():
            raise DFKerasError(f"The output {self.path} is a file. Name a folder.")
        ours = self.checkpoints.steps() or (
            self.config.exists() and self.config.read_bytes().startswith(_HEADER.encode())
        )
        if not ours and any(
            path.exists() for path in (self.config, self.metrics, self.previews, self.path / "report.html")
        ):
            raise DFKerasError(f"The output {self.path} holds files that a run would replace. Name a new folder.")

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder against other processes. The system lets go of it if this one dies."""
        lock = filelock.FileLock(self.path / ".lock", timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise DFKerasError(
                f"Another dfkeras is training in {self.path}. Stop it, or choose another output."
            ) from None
        except OSError as error:
            raise DFKerasError(f"Cannot write in {self.path}: {error.strerror}.") from error
        try:
            for folder in (self.path, self.previews, self.checkpoints.folder):
                for leftover in folder.glob(f"{PARTIAL_PREFIX}*"):
                    remove(leftover)
            yield
        finally:
            lock.release()

    def write_config(self, config: Config) -> None:
        write_text(self.config, _HEADER + dump_yaml(config.to_dict()))
