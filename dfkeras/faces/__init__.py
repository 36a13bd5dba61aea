"""Finding, aligning and storing faces. Nothing here loads TensorFlow."""

from dfkeras.faces.extraction import extract
from dfkeras.faces.face import Face
from dfkeras.faces.faceset import Faceset, open_faceset, write_faceset
from dfkeras.faces.loading import load_faces
from dfkeras.faces.source import open_source

__all__ = ["Face", "Faceset", "extract", "load_faces", "open_faceset", "open_source", "write_faceset"]
