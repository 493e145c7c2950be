"""Per-key state as plain arrays, and its snapshot format.

Every stateful stage (detector, alarms, event time) declares a `Layout` and keeps all it knows about
a key in that key's row of each array. A row of zeros is a key that has seen nothing. So one
mechanism creates, evicts, saves and restores keys for all stages.
"""

import io
import json
import math
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_ad.errors import SnapshotError

FORMAT_VERSION = 1
_CACHE_LINE = 64

Layout = dict[str, np.dtype]
"""Array name to the dtype of one key's row, such as `np.dtype((np.float32, (3, 512)))`."""

State = dict[str, np.ndarray]
"""Array name to a C-contiguous array whose first axis is the key's slot."""


def zeros(count: int, dtype: np.dtype) -> np.ndarray:
    """`np.zeros` that starts on a cache line, where vector loads are half again as fast."""
    shape = (count, *dtype.shape)
    if dtype.hasobject:
        return np.zeros(shape, dtype.base)
    memory = np.zeros(math.prod(shape) * dtype.base.itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype.base, memory, offset=-memory.ctypes.data % _CACHE_LINE)


def new_state(layout: Layout, keys: int) -> State:
    return {name: zeros(keys, dtype) for name, dtype in layout.items()}


def pack(meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    """JSON and plain arrays as an `.npz` archive, whose members each carry a CRC-32."""
    header = json.dumps({"format": FORMAT_VERSION, "meta": meta}).encode()
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, header=np.frombuffer(header, np.uint8), **arrays)
    return buffer.getvalue()


def unpack(snapshot: bytes) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The inverse of `pack`."""
    try:
        with np.load(io.BytesIO(snapshot), allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(arrays.pop("header").tobytes())
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError, OSError, NotImplementedError) as error:
        raise SnapshotError(f"the snapshot is damaged: {error}") from error
    if header["format"] > FORMAT_VERSION:
        raise SnapshotError(
            f"the snapshot has format {header['format']}, from a newer release; "
            f"this one reads up to {FORMAT_VERSION}"
        )
    return header["meta"], arrays
