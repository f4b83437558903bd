"""Nested values as JSON, from which they come back equal in value and in type.

Ordinary JSON stands for itself. Anything else becomes `{"$foldstack": [kind, ...]}`.
"""

import json
import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta, timezone
from io import BytesIO
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from numpy.lib import format as npy

from foldstack.cache import binary
from foldstack.errors import UserError

TAG = "$foldstack"
AS_THEY_ARE = frozenset({type(None), bool, int, str})
# Given a value that is not plain and the nearest key above it, this returns the value's JSON.
Put = Callable[[Any, str], Any]
# Given the kind and the place of a value that is kept outside the JSON, this returns the value.
Get = Callable[[str, Any], Any]


class UnstorableValue(UserError, TypeError):
    """A value that would not come back as it is. `path` is its place, such as `['means'][3]`."""

    def __init__(self, found: str, path: str = "") -> None:
        super().__init__(found, path)
        self.found, self.path = found, path

    def within(self, key: object) -> "UnstorableValue":
        return UnstorableValue(self.found, f"[{key!r}]{self.path}")

    def __str__(self) -> str:
        return (
            f"The value{f' at {self.path}' if self.path else ''} cannot be saved: it is "
            f"{self.found}. Use dicts, lists, tuples, sets, numbers, text, bytes, dates, NumPy "
            "arrays, or polars frames and series."
        )


def tag(kind: str, *content: object) -> dict[str, Any]:
    return {TAG: [kind, *content]}


def require_binary_kind(value: Any) -> str:
    if kind := binary.find_kind(value):
        return kind
    found = f"a {type(value).__module__}.{type(value).__qualname__}".replace("builtins.", "")
    if type(value) in binary.KINDS:
        found += f" of {value.schema if isinstance(value, pl.DataFrame) else value.dtype}"
    raise UnstorableValue(found)


def put_inline(value: Any, name: str = "") -> Any:
    kind = require_binary_kind(value)
    binary.write(value, buffer := BytesIO())
    return tag("base64", kind, b64encode(buffer.getvalue()).decode())


def to_json(value: Any, put: Put = put_inline, name: str = "") -> Any:
    """Return a value's JSON form, or raise UnstorableValue."""
    try:
        return _encode(value, put, name)
    except RecursionError:
        raise UnstorableValue("a container that holds itself") from None


def from_json(value: Any, get: Get | None = None) -> Any:
    """Return the value that `to_json` was given."""
    if type(value) is list:
        return [from_json(item, get) if type(item) in (list, dict) else item for item in value]
    if type(value) is not dict:
        return value
    if TAG not in value:
        return {name: from_json(item, get) for name, item in value.items()}
    kind, *content = from_json(value[TAG], get)
    return get(*content) if get and kind == "outside" else DECODERS[kind](*content)


def round_trip(value: Any) -> Any:
    """Return what storing a value and reading it would give. It shares no memory with `value`."""
    outside: list[Any] = []

    def put(leaf: Any, name: str) -> Any:
        outside.append(leaf)
        return tag("outside", require_binary_kind(leaf), len(outside) - 1)

    return from_json(to_json(value, put), lambda kind, at: binary.round_trip(kind, outside[at]))


def _encode(value: Any, put: Put, name: str) -> Any:
    kind = type(value)
    if kind in AS_THEY_ARE:
        return value
    if kind is float:
        return value if math.isfinite(value) else tag("float", repr(value))
    if kind is dict:
        items = _encode_items(value.items(), put, name)
        if TAG not in value and all(type(key) is str for key in value):
            return dict(zip(value, items, strict=True))
        return tag("dict", _encode_items(((key, key) for key in value), put, name), items)
    if kind in (list, tuple):
        items = _encode_items(enumerate(value), put, name)
        return items if kind is list else tag("tuple", items)
    if kind in (set, frozenset):
        items = _encode_items(((item, item) for item in value), put, name)
        return tag(kind.__name__, sorted(items, key=json.dumps))
    parts = _split_scalar(value)
    return put(value, name) if parts is None else {TAG: _encode(parts, put, name)}


def _encode_items(items: Iterable[tuple[Any, Any]], put: Put, name: str) -> list[Any]:
    encoded = []
    for key, item in items:
        try:
            encoded.append(_encode(item, put, key if type(key) is str else name))
        except UnstorableValue as error:
            raise error.within(key) from None
    return encoded


def _split_scalar(value: Any) -> list[Any] | None:
    """Return the name of a scalar's decoder and that function's arguments."""
    kind = type(value)
    if kind is np.str_:
        return ["numpy_str", str(value)]
    if kind is np.bytes_:
        return ["numpy_bytes", bytes(value).hex()]
    if isinstance(value, np.generic) and not value.dtype.hasobject:
        return ["numpy", npy.dtype_to_descr(value.dtype), value.tobytes().hex()]
    if kind is date:
        return ["date", value.isoformat()]
    if kind in (datetime, time):
        return [kind.__name__, value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold]
    if kind is timedelta:
        return ["timedelta", value.days, value.seconds, value.microseconds]
    if kind is timezone:
        return ["timezone", value.utcoffset(None)]
    return ["zone", value.key] if kind is ZoneInfo and value.key else None


def _decode_numpy_scalar(description: Any, content: str) -> Any:
    return np.frombuffer(bytearray.fromhex(content), npy.descr_to_dtype(description))[0]


DECODERS: dict[str, Callable[..., Any]] = {
    "float": float,
    "dict": lambda keys, items: dict(zip(keys, items, strict=True)),
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "numpy": _decode_numpy_scalar,
    "numpy_str": np.str_,
    "numpy_bytes": lambda content: np.bytes_(bytes.fromhex(content)),
    "date": date.fromisoformat,
    "datetime": lambda at, zone, fold: datetime.fromisoformat(at).replace(tzinfo=zone, fold=fold),
    "time": lambda at, zone, fold: time.fromisoformat(at).replace(tzinfo=zone, fold=fold),
    "timedelta": timedelta,
    "timezone": timezone,
    "zone": ZoneInfo,
    "base64": lambda kind, content: binary.read(kind, BytesIO(b64decode(content))),
}
