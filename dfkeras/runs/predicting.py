"""Writing what a run's model makes of some input."""

import io
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

from dfkeras.errors import DFKerasError
from dfkeras.files import PathLike
from dfkeras.media import to_uint8, write_image
from dfkeras.media.images import open_header
from dfkeras.merge.labels import is_labelled
from dfkeras.merge.pictures import write_picture
from dfkeras.outputs import Output
from dfkeras.progress import with_progress
from dfkeras.runs.entry import load
from dfkeras.settings.checking import check

log = logging.getLogger(__name__)


def predict(run: Any, source: PathLike | None, output: PathLike, overwrite: bool = False, **options: Any) -> None:
    """Segment, translate, sample: whatever the run's family does. The options are the family's own.

    `output` is a folder or, for a single result, a file with that result's suffix.
    """
    given = None if source is None else Path(source).expanduser()
    model = load(run)
    chosen = check(model.Settings.predict_options, options)
    target = Output(output, [run, given, *(getattr(chosen, key) for key in chosen.path_keys())], overwrite)
    output, count = target.path, 0
    results = model.predictions(given, chosen)
    with target.publishing(_is_result) as partial:
        for name, result in with_progress(results, "Predicting"):
            count += 1
            path = partial if output.suffix.lower() == name.suffix else partial / name
            if path.exists() or partial.is_file():
                raise DFKerasError(f"{name} and another result would share one file. Name a folder, or rename one.")
            if output.suffix.lower() in (".jpg", ".jpeg", ".png", ".npy", ".json") and path != partial:
                raise DFKerasError(f"The results are {name.suffix} files, so {output} cannot hold them. Name a folder.")
            path.parent.mkdir(parents=True, exist_ok=True)
            _write(path, name.suffix, result)
        if not count:
            raise DFKerasError(f"{source} holds nothing that can be read.")
    log.info("Wrote %d files to %s", count, output)


def _is_result(path: Path) -> bool:
    """A labelled picture, or a mask, which is a grey PNG."""
    if path.suffix != ".png":
        return False
    try:
        return is_labelled(path) or open_header(path.read_bytes()).mode == "L"
    except DFKerasError:  # not a picture
        return False


def _write(path: Path, suffix: str, result: Any) -> None:
    if suffix == ".json":
        path.write_text(json.dumps(result, ensure_ascii=False, indent=1), encoding="utf-8")
    elif suffix == ".npy":
        encoded = io.BytesIO()  # written by Python, whose errors say when the disk is full
        np.save(encoded, result)
        path.write_bytes(encoded.getbuffer())
    elif result.ndim == 2:  # a mask shows nobody
        write_image(path, result)
    else:
        write_picture(path, to_uint8(result))
