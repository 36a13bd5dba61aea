"""DeepFaceLab's model folders in; .keras, .onnx and .dfm files out."""

from dfkeras.interop.exporting import export_model
from dfkeras.interop.importing import import_model

__all__ = ["export_model", "import_model"]
