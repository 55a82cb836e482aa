"""Between NumPy and Arrow through their buffers: Arrow's own converters import pandas (0.4 s)."""

import numpy as np
import pyarrow as pa

from pzazz.core.stored import Array


def numpy_type(kind: pa.DataType) -> np.dtype:
    """The NumPy type of Arrow's numbers or booleans, or of vectors of them."""
    if isinstance(kind, pa.FixedSizeListType):
        return np.dtype((numpy_type(kind.value_type), (kind.list_size,)))
    if pa.types.is_boolean(kind):
        return np.dtype(bool)
    if pa.types.is_floating(kind):
        letter = "f"
    elif pa.types.is_unsigned_integer(kind):
        letter = "u"
    else:
        letter = "i"
    return np.dtype(f"{letter}{kind.bit_width // 8}")


def unchunked(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column as one array."""
    if isinstance(column, pa.Array):
        return column
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays([pa.nulls(0, column.type), *column.chunks])


def from_arrow(column: pa.Array | pa.ChunkedArray) -> Array:
    """Numbers or booleans, masked where null."""
    array = unchunked(column)
    dtype = numpy_type(column.type)
    if not len(array):
        return np.empty(0, dtype)
    valid, data = array.buffers()
    end = array.offset + len(array)

    def bits(buffer: pa.Buffer) -> Array:
        first, skip = divmod(array.offset, 8)
        packed = np.frombuffer(buffer, np.uint8)[first:]
        return np.unpackbits(packed, count=skip + len(array), bitorder="little")[skip:].view(bool)

    values = bits(data) if dtype.kind == "b" else np.frombuffer(data, dtype, end)[array.offset :]
    return np.ma.array(values, mask=~bits(valid)) if array.null_count else values


def to_arrow(column: Array) -> pa.Array:
    """Text, numbers or booleans, null where masked."""

    def bits(flags: Array) -> pa.Buffer:
        return pa.py_buffer(np.packbits(flags, bitorder="little"))

    values = np.ascontiguousarray(np.ma.getdata(column))
    valid = bits(~np.ma.getmaskarray(column)) if np.ma.is_masked(column) else None
    if values.dtype.kind == "U":
        encoded = [text.encode() for text in values.tolist()]
        ends = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        buffers = [valid, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
        return pa.Array.from_buffers(pa.large_string(), len(values), buffers).cast(pa.string())
    data = bits(values) if values.dtype == bool else pa.py_buffer(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, data])
