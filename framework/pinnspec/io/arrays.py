"""The readers of named arrays: NumPy's `.npz` and MATLAB's `.mat`. Neither unpickles."""

import io
import math
import zipfile
from collections.abc import Callable, Sequence

import numpy as np

from pinnspec.io.cells import quote_cell
from pinnspec.io.columns import ColumnRequest, match_headings
from pinnspec.io.table import Table, raise_row_errors, validate_byte_count, validate_row_count


def read_npz(content: bytes, request: ColumnRequest) -> Table:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        validate_byte_count(request.file, sum(member.file_size for member in archive.infolist()))
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return _build_table(arrays.files, arrays.__getitem__, request)


def read_mat(content: bytes, request: ColumnRequest) -> Table:
    from scipy.io import loadmat, whosmat

    try:
        variables = {name: (shape, kind) for name, shape, kind in whosmat(io.BytesIO(content))}
    except NotImplementedError:
        raise request.make_error(0, "MATLAB's v7.3 format is not supported; save the file with '-v7'") from None

    def load_variable(name: str) -> np.ndarray:
        shape, kind = variables[name]
        if kind not in ("double", "single") and "int" not in kind:
            raise request.make_error(0, f"the variable {quote_cell(name)} is a {kind} array, not a numeric one")
        validate_row_count(request.file, math.prod(shape))
        return loadmat(io.BytesIO(content), variable_names=[name])[name]

    return _build_table(list(variables), load_variable, request)


def _build_table(keys: Sequence[str], load_array: Callable[[str], np.ndarray], request: ColumnRequest) -> Table:
    """Each array is a column. The complex array `p` also provides the columns `re(p)` and `im(p)`."""
    if request.positions:
        raise request.make_error(0, "arrays have no positions; map `columns` to their names")
    sources: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {}
    for key in keys:
        parts = {f"re({key})": (key, np.real), f"im({key})": (key, np.imag)}
        sources |= parts if parts.keys() & request.headings.values() else {key: (key, np.asarray)}
    header = match_headings(0, list(sources), request)
    header.validate(request)
    if len(header.groups) > 1 or header.groups[0].constants or not header.names:
        raise header.make_missing_column_error(request.file, ", ".join(request.required or request.optional))
    arrays = {}
    for index, name in header.names_by_position.items():
        key, select_part = list(sources.values())[index]
        array = select_part(load_array(key))
        if array.dtype.kind not in "iuf" or not array.size:
            raise request.make_error(
                0, f"the array {quote_cell(key)} holds no real numbers: {array.size} of {array.dtype}"
            )
        arrays[name] = array
    columns = _flatten_arrays(arrays, request)
    lines = np.arange(1, len(next(iter(columns.values()))) + 1)
    for name, column in columns.items():
        is_invalid = ~np.isfinite(column) if name in request.required else np.isinf(column)
        messages = (f"the value of {name} is {value}, not a finite number" for value in column[is_invalid])
        raise_row_errors(request.file, lines[is_invalid], messages)
    return Table(columns, lines, header)


def _flatten_arrays(arrays: dict[str, np.ndarray], request: ColumnRequest) -> dict[str, np.ndarray]:
    """Broadcasts scalars, and the axis vectors of a grid, to the shape of the largest array, and flattens all."""
    arrays = {name: array.squeeze() for name, array in arrays.items()}
    shape = max((array.shape for array in arrays.values()), key=lambda shape: (len(shape), math.prod(shape)))
    validate_row_count(request.file, math.prod(shape))
    shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
    vector_axes = []
    columns = {}
    for name, array in arrays.items():
        if array.ndim == 1 and shape.count(len(array)) > 1:
            advice = "save every array in the full shape, as meshgrid makes it"
            raise request.make_error(0, f"the shapes {shapes} do not show which axis is {name}; {advice}")
        if array.ndim == 1 and len(array) in shape:
            vector_axes.append(shape.index(len(array)))
            array = array.reshape([length if length == len(array) else 1 for length in shape])
        elif array.shape not in (shape, ()):
            raise request.make_error(0, f"the arrays do not have matching shapes: {shapes}")
        columns[name] = np.broadcast_to(array, shape).astype(float).ravel()
    if vector_axes and len(set(vector_axes)) < len(shape) and sum(a.shape == shape for a in arrays.values()) == 1:
        raise request.make_error(0, f"an axis of the grid has no array of coordinates: {shapes}")
    return columns
