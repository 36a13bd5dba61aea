"""DeepFaceLab's pickles. They come from strangers, so nothing that they name is ever imported."""

import enum
import io
import math
import pickle
import re
from collections.abc import Callable
from typing import IO, Any, ClassVar

import numpy as np

from dfkeras.errors import DFKerasError


class _FaceType(enum.IntEnum):
    HALF, MID_FULL, FULL, FULL_NO_ALIGN, WHOLE_FACE, CUSTOM = range(6)
    HEAD, HEAD_NO_ALIGN, MARK_ONLY = 10, 20, 100


_SampleType = enum.IntEnum("_SampleType", {"IMAGE": 0, "FACE": 1})
_ENUMS = {"facelib.FaceType.FaceType": _FaceType, "samplelib.Sample.SampleType": _SampleType}


class _NumberType:
    """Stands in for `numpy.dtype`, whose real state could turn raw bytes into object pointers."""

    def __init__(self, code: str, *_: Any) -> None:
        if not re.fullmatch(r"b1|[iu][1248]|f[248]", code):
            raise DFKerasError(f"holds an array of type {code[:20]!r}, and only numbers are allowed")
        self.dtype = np.dtype(code)

    def set_byte_order(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(">" if state[1] == ">" else "<")


class _Global:
    """What a name in a pickle resolves to: something to call, with no attributes to reach or set."""

    __slots__ = ("function",)

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


def _from_buffer(data: bytes, kind: _NumberType, shape: tuple[int, ...], order: str) -> np.ndarray:
    return np.frombuffer(data, kind.dtype).reshape(shape, order="F" if order == "F" else "C")


def _enum_member(kind: _Global, name: str) -> int:
    if not any(kind.function is each for each in _ENUMS.values()):
        raise DFKerasError("calls getattr on something that is not a face type")
    return int(kind.function[name])  # type: ignore[index]


_ALLOWED: dict[str, Callable[..., Any]] = _ENUMS | {
    "numpy.dtype": _NumberType,
    "numpy.ndarray": lambda: None,  # only ever an argument of _reconstruct
    "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0),
    "numpy.core.multiarray.scalar": lambda kind, data: np.frombuffer(data, kind.dtype).item(),
    "numpy.core.numeric._frombuffer": _from_buffer,
    "builtins.getattr": _enum_member,
    "_codecs.encode": lambda text, _: str.encode(text, "latin1"),
    "__builtin__.bytes": lambda: b"",
}  # type: ignore[assignment]


class _Reader(pickle._Unpickler):  # the Python one: the C one allocates whatever size a file claims
    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)  # type: ignore[misc]
    stack: list[Any]
    read: Callable[[int], bytes]

    def find_class(self, module: str, name: str) -> _Global:
        known = _ALLOWED.get(f"{module.replace('numpy._core', 'numpy.core')}.{name}")
        if known is None:
            raise DFKerasError(f"refused: it names {module}.{name}, which could run code")
        return _Global(known)

    def build(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if isinstance(target, _NumberType):
            return target.set_byte_order(state)
        _, shape, kind, is_fortran, data = state
        if (
            type(target) is not np.ndarray
            or target.size
            or math.prod(map(int, shape)) * kind.dtype.itemsize != len(data)
        ):
            raise DFKerasError("holds an array whose shape does not match its data")
        target.__setstate__((1, shape, kind.dtype, is_fortran, data))

    def set_items(self, items: list[Any]) -> None:
        # Hashing a key of nested tuples could take for ever.
        if not all(isinstance(key, str | int) for key in items[::2]) or type(self.stack[-1]) is not dict:
            raise DFKerasError("holds a dictionary whose keys are not names")
        self.stack[-1].update(zip(items[::2], items[1::2], strict=True))

    dispatch[pickle.BUILD[0]] = build
    dispatch[pickle.SETITEMS[0]] = lambda self: self.set_items(self.pop_mark())
    dispatch[pickle.SETITEM[0]] = lambda self: self.set_items([self.stack.pop(-2), self.stack.pop()])
    dispatch[pickle.BYTEARRAY8[0]] = dispatch[pickle.BINBYTES8[0]]
    for _unused in "DICT EMPTY_SET FROZENSET ADDITEMS INST OBJ NEWOBJ NEWOBJ_EX EXT1 EXT2 EXT4".split():  # noqa: SIM905
        del dispatch[getattr(pickle, _unused)[0]]


def safe_load(source: bytes | IO[bytes]) -> Any:
    """Read plain data and numeric arrays, and refuse anything else."""
    try:
        return _Reader(io.BytesIO(source) if isinstance(source, bytes) else source).load()
    except (DFKerasError, OSError):
        raise
    except Exception as error:  # a damaged pickle can fail in any way at all
        raise DFKerasError("damaged, or not a DeepFaceLab file") from error


class _Writer(pickle._Pickler):
    """Writes names that DeepFaceLab and its NumPy 1 can import."""

    def save_global(self, value: Any, name: str | None = None) -> None:
        paths = {kind: path for path, kind in _ENUMS.items()}
        path = paths.get(value) or f"{value.__module__}.{value.__name__}".replace("numpy._core", "numpy.core")
        self.write(pickle.GLOBAL + "{}\n{}\n".format(*path.rsplit(".", 1)).encode())  # type: ignore[attr-defined]
        self.memoize(value)  # type: ignore[attr-defined]

    def reducer_override(self, value: Any) -> Any:
        return (type(value), (int(value),)) if isinstance(value, enum.IntEnum) else NotImplemented


def dumps(value: Any) -> bytes:
    buffer = io.BytesIO()
    _Writer(buffer, protocol=3).dump(value)
    return buffer.getvalue()


def face_sample_kinds(face_type_number: int) -> dict[str, Any]:
    """The two enum fields of an entry in a pack's index."""
    return {"sample_type": _SampleType.FACE, "face_type": _FaceType(face_type_number)}
