"""The commands. Each imports what it needs itself, so that `--help` answers at once."""

import contextlib
import json
import logging
import os
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

import dfkeras
from dfkeras.cli import faces
from dfkeras.cli.common import Overwrite, new_app
from dfkeras.errors import DFKerasError, Interrupted
from dfkeras.progress import console
from dfkeras.streams import unblocked_streams

app = new_app(
    "Train face-swap, face-segmentation and image-translation models, for uses that the people shown have agreed to."
)
app.add_typer(faces.app, name="faces")

Run = Annotated[Path, typer.Argument(help="A run folder, one of its checkpoints, or a .keras file.")]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings, such as train.steps=500.")
]


@app.command()
def fit(
    config: Annotated[Path, typer.Argument(help="A YAML file; or a run folder, a checkpoint or a .keras file.")],
    overrides: Overrides = None,
) -> None:
    """Train a model. Run it again to continue."""
    try:
        dfkeras.fit(config, *overrides or [])
    except Interrupted as stop:
        raise typer.Exit(128 + stop.signal) from None


@app.command()
def evaluate(run: Run, overrides: Overrides = None) -> None:
    """Print a run's held-out figures, as JSON."""
    figures = dfkeras.evaluate(run, *overrides or [])
    print(json.dumps({name: round(value, 5) for name, value in figures.items()}, indent=2))


@app.command()
def predict(
    run: Run,
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="[INPUT] OUTPUT [KEY=VALUE]...",
            help="A picture, folder, video or faceset; a folder or, for one result, a file; the family's options.",
        ),
    ],
    overwrite: Overwrite = False,
) -> None:
    """Segment, translate, sample: whatever the run's family does. `dfkeras init FAMILY` lists its options."""
    from dfkeras.config.families import settings_class
    from dfkeras.config.reading import apply_overrides
    from dfkeras.config.saved import open_saved

    overrides = [each for each in arguments if re.match(r"\w+=", each) and not Path(each).exists()]
    paths = [each for each in arguments if each not in overrides]
    if len(paths) not in (1, 2):
        raise DFKerasError("Give an output, or an input and an output, and then any options as KEY=VALUE.")
    options = {}
    if overrides:
        family = open_saved(run, newest=True).settings["type"]
        options = apply_overrides({}, overrides, settings_class(family).predict_options)
    dfkeras.predict(run, paths[0] if len(paths) == 2 else None, paths[-1], overwrite, **options)


@app.command()
def extract(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A video, a photo or a folder of photos.")],
    output: Annotated[Path, typer.Argument(help="A new folder. Run it again to finish an interrupted one.")],
    face_type: Annotated[str, typer.Option(help="h, mf, f, wf or head. wf serves every model except head.")] = "wf",
    size: Annotated[int | None, typer.Option(help="Side in pixels; by default each face's own, 256 to 1024.")] = None,
    who: Annotated[str, typer.Option(help="all, main, track numbers such as 0,2, or a photo of the person.")] = "all",
    every: Annotated[int, typer.Option(help="Keep one frame in this many.")] = 1,
) -> None:
    """Find, track and align faces. They are written as <frame>_<track>.jpg, in DeepFaceLab's format."""
    from dfkeras.settings.checking import check
    from dfkeras.settings.footage import ExtractSettings

    settings = check(ExtractSettings, {"face_type": face_type, "size": size, "who": who, "every": every})
    console.print(f"{len(dfkeras.faces.extract(source, output, **settings.model_dump()))} faces in {output}")


@app.command()
def merge(
    run: Run,
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A video, a folder of frames or a photo.")],
    output: Annotated[Path, typer.Argument(help="A video (.mp4, .mov, .mkv), a picture, or a folder.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as who=1 erode=10 frames=1-50.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Put the swapped face into footage, labelled as altered. `dfkeras init merge` lists the settings."""
    from dfkeras.config.reading import apply_overrides
    from dfkeras.settings.footage import MergeSettings

    dfkeras.merge.merge(run, source, output, overwrite=overwrite, **apply_overrides({}, overrides or [], MergeSettings))


@app.command("import")
def import_(
    model: Annotated[Path, typer.Argument(help="DeepFaceLab's model folder or, if it holds several, one *_data.dat.")],
    run: Annotated[Path, typer.Argument(help="The run folder to make.")],
    overrides: Overrides = None,
) -> None:
    """Make a run from a DeepFaceLab model. It may be SAEHD, AMP, Quick96 or XSeg."""
    dfkeras.interop.import_model(model, run, *overrides or [])


@app.command()
def export(
    run: Run, file: Annotated[Path, typer.Argument(help="A .keras, .onnx or .dfm file.")], overwrite: Overwrite = False
) -> None:
    """Write a run's model as one file, checked against the model."""
    dfkeras.interop.export_model(run, file, overwrite)


@app.command()
def init(
    family: Annotated[
        str, typer.Argument(help="saehd, xseg, cyclegan or any other model.type; or demo, merge, schema or reference.")
    ],
) -> None:
    """Print a config with every setting explained. Also the demo's, merge's, a JSON Schema or the reference."""
    from dfkeras.config.templates import template

    print(template(family), end="")


@app.command()
def doctor() -> None:
    """Show versions, and try a real operation on each device."""
    from dfkeras.progress import import_quietly

    findings = list(import_quietly("dfkeras.training.diagnosis").diagnose())
    for _, finding in findings:
        print(finding)
    raise typer.Exit(0 if all(is_well for is_well, _ in findings) else 1)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):  # a message that cannot be shown must not end the work
            if record.levelno >= logging.WARNING:
                console.print(f"Warning: {record.getMessage()}", style="yellow")
            else:
                console.print(record.getMessage())


def main() -> None:
    log = logging.getLogger("dfkeras")
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.INFO)
    try:
        app(prog_name="dfkeras")
    except (DFKerasError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        with unblocked_streams():
            console.print(f"Error: {message}", style="red")
        if "TF_CONFIG" in os.environ:  # TensorFlow's own shutdown would wait for workers that are gone
            os._exit(1)
        sys.exit(1)
