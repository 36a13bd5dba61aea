"""Finding, aligning and storing faces. Nothing here loads TensorFlow."""

from dfkeras.faces.extraction import extract, load_faces
from dfkeras.faces.face import Face
from dfkeras.faces.faceset import Faceset, open_faceset, write_faceset

__all__ = ["Face", "Faceset", "extract", "load_faces", "open_faceset", "write_faceset"]
