"""Saying in every output that a trained model altered it."""

import importlib.metadata
import json
import uuid
from pathlib import Path
from typing import Any

from dfkeras.errors import DFKerasError, import_extra

SOURCE_TYPE = "http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia"
XMP = (
    '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description rdf:about="" xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" '
    f'Iptc4xmpExt:DigitalSourceType="{SOURCE_TYPE}"/></rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
).encode()
TAGS = {
    "comment": f"Altered by a trained model. IPTC digital source type: {SOURCE_TYPE}",
    "DigitalSourceType": SOURCE_TYPE,
}
SIGNABLE = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".mp4", ".mov"}
_XMP_BOX = uuid.UUID("be7acfcb-97a9-42e8-9c71-999491e3afac")
_LABEL_WITHIN_BYTES = 2**17


def is_labelled(picture: Path) -> bool:
    """Whether a picture file has the label, which each format keeps near its start."""
    with picture.open("rb") as file:
        return SOURCE_TYPE.encode() in file.read(_LABEL_WITHIN_BYTES)


def append_xmp_box(movie: Path) -> None:
    """For MP4 and QuickTime files, whose readers look for XMP in a box that FFmpeg does not write."""
    with movie.open("ab") as file:
        file.write((24 + len(XMP)).to_bytes(4) + b"uuid" + _XMP_BOX.bytes + XMP)


class Signer:
    """Adds a signed C2PA manifest to a file, without contacting any server."""

    def __init__(self, certificate: Path, private_key: Path) -> None:
        self._c2pa = import_extra("c2pa", "finishing")
        keys = import_extra("cryptography.hazmat.primitives.serialization", "finishing")
        try:
            key = keys.load_pem_private_key(private_key.read_bytes(), None)
            curve = getattr(getattr(key, "curve", None), "key_size", None)
            algorithm = (
                f"es{512 if curve == 521 else curve}" if curve else "ps256" if hasattr(key, "key_size") else "ed25519"
            )
            pem = key.private_bytes(keys.Encoding.PEM, keys.PrivateFormat.PKCS8, keys.NoEncryption())
            info = self._c2pa.C2paSignerInfo(algorithm.encode(), certificate.read_bytes(), pem, None)
            self._signer = self._c2pa.Signer.from_info(info)
        except (ValueError, TypeError, self._c2pa.C2paError) as error:
            raise DFKerasError(f"Cannot sign with {certificate} and {private_key}: {error}") from error

    def sign(self, path: Path) -> None:
        action = {"action": "c2pa.created", "digitalSourceType": SOURCE_TYPE}
        manifest: dict[str, Any] = {
            "claim_generator_info": [{"name": "dfkeras", "version": importlib.metadata.version("dfkeras")}],
            "assertions": [{"label": "c2pa.actions", "data": {"actions": [action]}}],
        }
        signed = path.with_stem(f"{path.stem}-signed")
        try:
            with (
                self._c2pa.Builder(json.dumps(manifest)) as builder,
                path.open("rb") as source,
                signed.open("w+b") as target,
            ):
                builder.sign(self._signer, path.suffix.lower()[1:], source, target)
            signed.replace(path)
        except self._c2pa.C2paError as error:
            raise DFKerasError(f"Cannot sign {path}: {error}") from error
        finally:
            signed.unlink(missing_ok=True)
