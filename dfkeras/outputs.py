"""The check that every command makes before it writes: an output never harms an input, a run or another output."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from dfkeras.errors import DFKerasError, abridge
from dfkeras.files import PathLike, files_below, publishing
from dfkeras.media.images import is_image_name, list_pictures

PACK_NAMES = ("faceset.pak", "faceset.zip")
"""A folder with no faces of its own stands for the first of these that it holds."""

VIDEO_SUFFIXES = {".mp4", ".mov", ".mkv"}
"""The containers that are written."""

_RUN_CONTENTS = ("checkpoints", "config.yaml", "given.json", "metrics.csv", "previews", "report.html")

IsResult = Callable[[Path], bool]
"""Whether a file in an output folder is of the kind that the command writes."""


class Output:
    """A file or folder that a command will write. Creating one checks it, and writes nothing.

    Args:
        path: its final name.
        inputs: every file and folder that the command reads. Anything that is not a path, such as None or a
            model in memory, is passed over.
        overwrite: whether it may exist already. None is for a command that has no `--overwrite` to suggest.
        others: the command's other outputs.
    """

    def __init__(
        self, path: PathLike, inputs: Iterable[object], overwrite: bool | None, *, others: Iterable["Output"] = ()
    ) -> None:
        self.path = Path(path).expanduser()
        self._real_path = _real(self.path)
        if ".." in self.path.parts:  # new/../shot is shot, though it seems not to exist until new does
            self.path = self._real_path
        given = [Path(each).expanduser() for each in inputs if isinstance(each, str | os.PathLike)]
        read = [each for source in given for each in _read_from(source)]
        self._inputs = {_file_id(each): each for each in read}
        self._input_holders = _holders(read)

        self._refuse_input(self.path)
        _refuse_part_of_run(self.path)
        for other in others:
            self._refuse_overlap(other)
        if _is_occupied(self.path) and not overwrite:
            advice = "Choose another name." if overwrite is None else "Choose another name, or pass --overwrite."
            raise DFKerasError(f"{self.path} already exists. {advice}")
        for held in self._contents():
            if held.is_file():
                self._refuse_input(held)  # it may be a link to one

    @contextlib.contextmanager
    def publishing(self, is_result: IsResult | None = None) -> Iterator[Path]:
        """Yield a hidden name to write the file or folder under. It gets its final name if the block succeeds.

        In a folder that exists, files of the same names are replaced and nothing is deleted. It is refused if
        other files for which `is_result` holds would be left there.
        """
        # A link to a file is replaced. A link to a folder is followed, since that may be on another disk.
        final = self.path if self.path.is_file() else self._real_path
        with publishing(final) as partial:
            yield partial
            if partial.is_dir():
                self._check_folder(files_below(partial), is_result)
            elif final.is_dir():
                raise DFKerasError(f"{self.path} is a folder. Choose another name for the file.")

    def refuse_leftovers(self, leftovers: list[Path]) -> None:
        """Refuse to leave these earlier results among the new ones. They may be the only copy, so they are kept."""
        if leftovers:
            shown = abridge([str(path.relative_to(self.path)) for path in sorted(leftovers)], 3)
            raise DFKerasError(
                f"{self.path} holds earlier results that would be left mixed with the new ones: {shown}. "
                "Delete them, or choose another folder."
            )

    def _check_folder(self, names: list[Path], is_result: IsResult | None) -> None:
        if self.path.is_file():
            raise DFKerasError(f"{self.path} is a file. Choose another name for the folder.")
        for name in names:
            self._refuse_input(self.path / name)
            if (self.path / name).is_dir():
                raise DFKerasError(f"{self.path / name} is a folder, so a file cannot replace it.")
        for folder in {name.parent for name in names}:
            _refuse_part_of_run(self.path / folder)
        if is_result:
            staying = set(self._contents()) - {self.path / name for name in names}
            self.refuse_leftovers([path for path in staying if path.is_file() and is_result(path)])

    def _contents(self) -> list[Path]:
        """What the folder holds, down to the folders of single people, which is as deep as anything is read."""
        return sorted([*self.path.glob("[!.]*"), *self.path.glob("[!.]*/[!.]*")])

    def _refuse_input(self, path: Path) -> None:
        if not path.exists():
            return
        file_id = _file_id(path)
        if file_id in self._inputs:
            alias = "" if self._inputs[file_id] == path else f" {self._inputs[file_id]}"
            raise DFKerasError(f"{path} is the input{alias}. Choose another name for the output.")
        if file_id in self._input_holders:
            held = self._input_holders[file_id]
            raise DFKerasError(f"{path} holds the input {held}. Choose another name for the output.")

    def _refuse_overlap(self, other: "Output") -> None:
        outer, inner = sorted((self._real_path, other._real_path), key=lambda path: len(path.parts))
        are_linked = outer.exists() and inner.exists() and outer.samefile(inner)
        # A folder of results may hold another folder or a video, but a picture could take a result's name.
        outer_is_file = is_image_name(outer.name) or outer.suffix.lower() in (*VIDEO_SUFFIXES, ".exr")
        could_collide = inner.is_relative_to(outer) and (outer_is_file or is_image_name(inner.name))
        if outer == inner or are_linked or could_collide:
            raise DFKerasError(f"The outputs {other.path} and {self.path} overlap. Each needs a name of its own.")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises RuntimeError on a loop of links


def _file_id(path: Path) -> tuple[int, int]:
    """The same for every name of a file or folder: through links of both kinds, and in any letter case."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _is_occupied(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists()


def _is_run(folder: Path) -> bool:
    return any(folder.glob("checkpoints/*.npz"))


def _read_from(source: Path) -> list[Path]:
    """An input and, if it is a folder, the files in it that are read. Others there may be outputs."""
    paths = [source]
    if source.is_dir():
        try:
            paths += list_pictures(source)
        except DFKerasError:  # it has no pictures
            paths += [source / name for name in PACK_NAMES]
    if _is_run(source):
        paths += [*(source / name for name in _RUN_CONTENTS), *source.glob("checkpoints/*")]
    return [path for path in paths if path.exists()]


def _holders(paths: Iterable[Path]) -> dict[tuple[int, int], Path]:
    """Every folder above these paths, or above what they link to, with one path that it holds."""
    by_parent = {}
    for path in paths:
        by_parent[_real(path).parent] = path
        if path.is_symlink():
            by_parent[_real(path.parent)] = path
    return {_file_id(folder): path for parent, path in by_parent.items() for folder in (parent, *parent.parents)}


def _refuse_part_of_run(path: Path) -> None:
    """Any run is protected, not only one that the command reads."""
    real = _real(path)
    if _is_run(real):
        raise DFKerasError(f"{path} is a run folder. Choose another name for the output.")
    for part in (real, *real.parents):
        if part.name in _RUN_CONTENTS and _is_run(part.parent):
            raise DFKerasError(f"{path} is part of the run {part.parent}. Choose another name for the output.")
