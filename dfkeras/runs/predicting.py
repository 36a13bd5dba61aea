"""Writing what a run's model makes of some input."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

from dfkeras.config.checking import check
from dfkeras.errors import DFKerasError
from dfkeras.files import PathLike, publishing, refuse_existing, refuse_same
from dfkeras.media import to_uint8, write_image
from dfkeras.merge.pictures import write_picture
from dfkeras.progress import with_progress
from dfkeras.runs.entry import load

log = logging.getLogger(__name__)


def predict(run: PathLike, source: PathLike | None, output: PathLike, overwrite: bool = False, **options: Any) -> None:
    """Segment, translate, sample: whatever the run's family does. The options are the family's own.

    `output` is a folder or, for a single result, a file with that result's suffix.
    """
    given, output = None if source is None else Path(source).expanduser(), Path(output).expanduser()
    if given:
        refuse_same(given, output)
    refuse_existing(output, overwrite)
    model, count = load(run), 0
    results = model.predictions(given, check(model.Settings.predict_options, options))
    with publishing(output) as partial:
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


def _write(path: Path, suffix: str, result: Any) -> None:
    if suffix == ".json":
        path.write_text(json.dumps(result, ensure_ascii=False, indent=1), encoding="utf-8")
    elif suffix == ".npy":
        np.save(path, result)
    elif result.ndim == 2:  # a mask shows nobody
        write_image(path, result)
    else:
        write_picture(path, to_uint8(result))
