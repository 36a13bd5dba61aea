"""`dfkeras faces`. Each command writes a new faceset, and leaves the one that it reads alone."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import dfkeras
from dfkeras.cli.common import Overwrite, new_app
from dfkeras.errors import DFKerasError
from dfkeras.progress import console, with_progress

app = new_app("Inspect, sort, mask, resize, pack and unpack facesets.")

Source = Annotated[Path, typer.Argument(metavar="FACESET", help="A folder of aligned faces, a .pak or a .zip.")]
NewFolder = Annotated[Path, typer.Argument(help="A new folder.")]


@app.command()
def info(
    source: Source,
    dst: Annotated[Path | None, typer.Argument(help="The faceset whose poses it should cover.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Write the pose coverage to this .png.")] = None,
    sheet: Annotated[Path | None, typer.Option(help="Write a contact sheet to this .png.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Count faces, sizes and poses. It also shows where src lacks what dst needs."""
    from dfkeras.faces import curating, overview
    from dfkeras.outputs import Output

    pictures: dict[Path, Output] = {}
    for picture in filter(None, (plot, sheet)):
        if picture.suffix.lower() not in (".png", ".jpg"):
            raise DFKerasError(f"{picture} should end in .png or .jpg.")
        pictures[picture] = Output(picture, [source, dst], overwrite, others=pictures.values())
    facesets = [dfkeras.faces.open_faceset(path) for path in filter(None, (source, dst))]
    surveys = [curating.survey(faces) for faces in facesets]
    print("\n".join(map(overview.describe, facesets, surveys)))
    counts = [overview.pose_counts(found.angles) for found in surveys]
    if dst:
        print(f"{counts[1][counts[0] == 0].sum()} of {counts[1].sum()} dst faces are in poses that src lacks.")
    if plot:
        dfkeras.media.write_image(pictures[plot].path, overview.coverage_plot(counts[0], counts[1] if dst else None))
    if sheet:
        dfkeras.media.write_image(pictures[sheet].path, overview.contact_sheet(facesets[0], surveys[0]))


@app.command()
def sort(
    source: Source,
    output: NewFolder,
    by: Annotated[str, typer.Option(help="sharpness, yaw, pitch, similarity, identity, duplicates or best.")] = "best",
    keep: Annotated[int | None, typer.Option(min=1, help="Copy only this many, from the front.")] = None,
    like: Annotated[Path | None, typer.Option(help="For identity: a photo. By default, the commonest person.")] = None,
) -> None:
    """Copy faces under names that list them in order. best favours sharp faces of varied pose."""
    from dfkeras.faces.curating import order
    from dfkeras.faces.faceset import write_faces
    from dfkeras.outputs import Output

    faces = dfkeras.faces.open_faceset(source)
    target = Output(output, [faces.origin, like], overwrite=None)
    ranked = [faces.entries[index] for index in order(faces, by, like)[:keep]]
    renamed = (entry._replace(name=f"{rank:06d}-{entry.name}").load() for rank, entry in enumerate(ranked, start=1))
    console.print(f"Copied {write_faces(renamed, target)} of {len(faces)} faces to {output}")


@app.command()
def mask(
    run: Annotated[Path, typer.Argument(help="A segmenter's run.")],
    source: Source,
    output: NewFolder,
    overwrite: Overwrite = False,
) -> None:
    """Store a segmenter's mask in each face. Swap models then learn from it."""
    from dfkeras.runs.entry import load_segmenter

    model = load_segmenter(run)

    def masked(face: Any) -> Any:
        return face.with_mask((model.segment_face(face, 256) >= 0.5).astype("float32"))

    _convert(source, output, overwrite, masked, other_inputs=[run])


@app.command()
def resize(
    source: Source,
    output: NewFolder,
    size: Annotated[int, typer.Option(min=64, max=2048, help="The new side, in pixels.")],
    face_type: Annotated[str | None, typer.Option(help="Also reframe as h, mf, f, wf or head.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Change the size or face type. Landmarks, polygons and masks move to match."""
    _convert(source, output, overwrite, lambda face: face.resized(size, face_type))


@app.command()
def pack(
    source: Source, output: Annotated[Path, typer.Argument(help="A .pak file.")], overwrite: Overwrite = False
) -> None:
    """Put a faceset into one file that DeepFaceLab reads too."""
    from dfkeras.faces.packs import write_pak
    from dfkeras.outputs import Output

    if output.suffix.lower() != ".pak":
        raise DFKerasError(f"{output} should end in .pak.")
    faces = dfkeras.faces.open_faceset(source)
    target = Output(output, [faces.origin], overwrite)
    sound = dfkeras.faces.Faceset([faces.entries[index] for index, _ in faces.readable(decode=False)], faces.origin)
    write_pak(target.path, sound)
    console.print(f"Packed {len(sound)} faces into {output}")


@app.command()
def unpack(source: Source, output: NewFolder, overwrite: Overwrite = False) -> None:
    """Write each face of a .pak or .zip as a file."""
    _convert(source, output, overwrite, lambda face: face)


def _convert(
    source: Path, output: Path, overwrite: bool, change: Callable[[Any], Any], other_inputs: Sequence[Path] = ()
) -> None:
    from dfkeras.faces.faceset import write_faces
    from dfkeras.outputs import Output

    faces = dfkeras.faces.open_faceset(source)
    target = Output(output, [faces.origin, *other_inputs], overwrite)
    changed = (change(face) for _, face in with_progress(faces.readable(), "Writing", len(faces)))
    console.print(f"Wrote {write_faces(changed, target)} faces to {output}")
