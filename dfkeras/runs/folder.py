"""The layout of a run folder, and the right to write in it."""

import contextlib
import logging
import os
import threading
from collections.abc import Iterator
from pathlib import Path

import filelock

from dfkeras.checkpoints import CheckpointFolder
from dfkeras.config import Config
from dfkeras.config.given import GIVEN_FILE, Given
from dfkeras.config.loading import CONFIG_FILE
from dfkeras.config.paths import relative_to_run
from dfkeras.config.reading import dump_yaml
from dfkeras.errors import DFKerasError
from dfkeras.files import PARTIAL_PREFIX, PathLike, publishing, remove

log = logging.getLogger(__name__)

_HEADER = "# Every setting of this run, rewritten by each `dfkeras fit`.\n"
_WRITTEN_OVER = (CONFIG_FILE, GIVEN_FILE, "metrics.csv", "previews", "report.html")


class _InRun(os.PathLike[str]):
    """A name in a run folder, wherever that is at the moment."""

    def __init__(self, folder: "RunFolder", name: str) -> None:
        self._folder, self._name = folder, name

    def __fspath__(self) -> str:
        return str(self._folder.path / self._name)

    __str__ = __fspath__


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self._path = Path(path).expanduser()
        self._lock: filelock.BaseFileLock | None = None
        self._descriptor: int | None = None
        self._following = threading.RLock()
        self._config_texts: dict[str, str] = {}
        self.checkpoints = CheckpointFolder(self.inside("checkpoints"))

    def inside(self, name: str) -> PathLike:
        return _InRun(self, name)

    @property
    def path(self) -> Path:
        """While it is claimed, a folder that is renamed is followed, and one that is deleted is made again."""
        with self._following:
            if self._descriptor is not None and not self._is_at(self._path):
                self._follow()
            return self._path

    def _is_at(self, path: Path) -> bool:
        return (
            self._descriptor is not None and path.exists() and os.path.samestat(path.stat(), os.fstat(self._descriptor))
        )

    def _follow(self) -> None:
        moved_to = Path(f"/proc/self/fd/{self._descriptor}").resolve()  # only Linux tells
        if self._is_at(moved_to):
            self._path = moved_to
            log.info("The run folder is now %s.", moved_to)
            return
        self._claim()
        log.warning("%s had gone, and has been made again.", self._path)
        self._write_config_texts()

    def refuse_foreign_files(self) -> None:
        """A folder that is not a run may hold a config.yaml or metrics.csv that is not ours to replace."""
        if self.path.is_file():
            raise DFKerasError(f"The output {self.path} is a file. Name a folder.")
        config = self.path / CONFIG_FILE
        is_ours = self.checkpoints.steps() or (config.is_file() and config.read_bytes().startswith(_HEADER.encode()))
        if not is_ours and any((self.path / name).exists() for name in _WRITTEN_OVER):
            raise DFKerasError(f"The output {self.path} holds files that a run would replace. Name a new folder.")

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder against other processes. The system lets go of it if this one dies."""
        self._claim()
        try:
            for name in (".", "previews", "checkpoints"):
                for leftover in (self.path / name).glob(f"{PARTIAL_PREFIX}*"):
                    remove(leftover)
            yield
        finally:
            self._release()

    def _claim(self) -> None:
        lock = filelock.FileLock(self._path / ".lock", timeout=0, thread_local=False)
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise DFKerasError(
                f"Another dfkeras is training in {self._path}. Stop it, or choose another output."
            ) from None
        except OSError as error:
            raise DFKerasError(f"Cannot write in {self._path}: {error.strerror}.") from error
        self._release()
        self._lock = lock
        if os.name != "nt":  # Windows does not let a folder with an open file be renamed
            self._descriptor = os.open(self._path, os.O_RDONLY)

    def _release(self) -> None:
        if self._lock:
            self._lock.release()
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._lock = self._descriptor = None

    def write_config(self, config: Config, given: Given) -> None:
        resolved = relative_to_run(config.to_dict(), config.output)
        self._config_texts = {GIVEN_FILE: given.model_dump_json(indent=1), CONFIG_FILE: _HEADER + dump_yaml(resolved)}
        try:
            self._write_config_texts()
        except OSError:
            # An outdated config would undo these settings at the next `fit`. With none, the checkpoint's hold.
            if self.checkpoints.steps():
                for name in self._config_texts:
                    (self.path / name).unlink(missing_ok=True)
            self._write_config_texts()

    def _write_config_texts(self) -> None:
        # Each is read in the light of the other, so neither gets its name until both are written.
        with contextlib.ExitStack() as stack:
            for name, text in self._config_texts.items():
                stack.enter_context(publishing(self.path / name)).write_text(text, encoding="utf-8", newline="")
