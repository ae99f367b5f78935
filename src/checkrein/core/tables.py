"""Reads the tables, arrays and rows of common libraries as records, and rebuilds them with other cells.

No library is imported here: one whose value is at hand is loaded already.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from functools import lru_cache
from typing import Any

Cells = list[Any]


class Table:
    """`columns` of cells under their `names`. A plain array is one column, whose name is None."""

    names: list[Any]
    columns: list[Cells]

    def __init__(self, value: Any) -> None:
        self.value = value

    def data(self) -> object:
        """One record a row. Columns that share a name give a list."""
        if self.names == [None]:
            return self.columns[0]
        names = [*map(str, self.names)]
        rows = zip(*self.columns, strict=True)
        if not (shared := [name for name, count in Counter(names).items() if count > 1]):
            return [dict(zip(names, row, strict=True)) for row in rows]
        places = {name: [n for n, one in enumerate(names) if one == name] for name in shared}
        return [
            dict(zip(names, row, strict=True)) | {name: [row[n] for n in at] for name, at in places.items()}
            for row in rows
        ]

    def metadata(self) -> list[Any]:
        """What it holds beside its cells, such as categories that no row has."""
        return []

    def replaced(self, columns: Mapping[int, Cells]) -> Any:
        """A copy, in the library's own type, with these columns in place of the ones at their positions."""
        raise NotImplementedError


class _Row(Table):
    """A table of one row, which is read as that record."""

    def data(self) -> object:
        records: Any = super().data()
        return records[0] if records else {}

    def _cells(self, columns: Mapping[int, Cells]) -> Cells:
        return [columns.get(n, column)[0] for n, column in enumerate(self.columns)]


class _SqliteRow(_Row):
    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.names, self.columns = value.keys(), [[cell] for cell in value]

    def replaced(self, columns: Mapping[int, Cells]) -> Any:
        # A row takes its names from a cursor, and only a query gives a cursor any.
        names = ", ".join('NULL AS "{}"'.format(name.replace('"', '""')) for name in self.names)
        with closing(sys.modules["sqlite3"].connect(":memory:")) as database:
            return type(self.value)(database.execute(f"SELECT {names}"), tuple(self._cells(columns)))


class _AlchemyRow(_Row):
    def __init__(self, value: Any) -> None:
        super().__init__(value)
        mapping = value if isinstance(value, Mapping) else value._mapping
        self.names, self.columns = [*mapping], [[cell] for cell in mapping.values()]
        if len(self.names) != len(self.columns):  # an entity's alias may have no name
            self.names = [*range(len(self.columns))]

    def replaced(self, columns: Mapping[int, Cells]) -> Any:
        row = sys.modules["sqlalchemy"].result_tuple(self.names)(self._cells(columns))
        return row._mapping if isinstance(self.value, Mapping) else row


class _PandasFrame(Table):
    """Also a series, as one column. An index that says more than the row's position gives the first columns."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self._frame = flat = value if value.ndim == 2 else value.to_frame()
        if type(flat.index).__name__ != "RangeIndex" or flat.index.name is not None:
            flat = flat.reset_index(allow_duplicates=True)
        self._series = [column for _, column in flat.items()]
        self._levels = flat.shape[1] - self._frame.shape[1]
        is_plain = value.ndim == 1 and value.name is None and not self._levels
        self.names = [None] if is_plain else [*flat.columns]
        self.columns = [_pandas_cells(column) for column in self._series]

    def metadata(self) -> list[Any]:
        categorical = [column for column in self._series if column.dtype.name == "category"]
        unused = [_unused(column.cat.categories, column) for column in categorical]
        return [self.value.attrs, [*self._frame.columns.names], unused]

    def replaced(self, columns: Mapping[int, Cells]) -> Any:
        pandas, frame, levels = sys.modules["pandas"], self._frame.copy(), self._levels
        new = {n: _pandas_column(cells, self._series[n].dtype) for n, cells in columns.items()}
        if min(new) < levels:
            arrays = [new.get(n, self._series[n]) for n in range(levels)]
            index = pandas.MultiIndex.from_arrays(arrays, names=frame.index.names)
            frame.index = index if levels > 1 else index.get_level_values(0)
        for n, column in new.items():
            if n >= levels:
                frame.isetitem(n - levels, column.set_axis(frame.index))
        return frame if self.value.ndim == 2 else frame.iloc[:, 0].rename(self.value.name)


class _PandasRow(_Row):
    """A series whose labels are the names of fields, as `frame.iloc[0]` gives."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.names, self.columns = [*value.index], [[cell] for cell in _pandas_cells(value)]

    def metadata(self) -> list[Any]:
        return [str(self.value.name), *_PandasFrame(self.value).metadata()]

    def replaced(self, columns: Mapping[int, Cells]) -> Any:
        return _PandasFrame(self.value).replaced({1: self._cells(columns)})


class _PandasIndex(Table):
    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self._table = _PandasFrame(value.to_frame(index=False))
        self.names = [None] if value.names == [None] else self._table.names
        self.columns = self._table.columns

    def metadata(self) -> list[Any]:
        return self._table.metadata()

    def replaced(self, columns: Mapping[int, Cells]) -> Any:
        index = sys.modules["pandas"].MultiIndex.from_frame(self._table.replaced(columns))
        index = index.set_names(self.value.names)
        return index if index.nlevels > 1 else index.get_level_values(0)


class _PandasArray(_PandasFrame):
    """A categorical, or another of pandas' own arrays."""

    def __init__(self, value: Any) -> None:
        super().__init__(sys.modules["pandas"].Series(value))

    def replaced(self, columns: Mapping[int, Cells]) -> Any:
        return super().replaced(columns).array


def _pandas_series(value: Any) -> Table:
    is_row = value.index.inferred_type == "string" and value.index.name is None
    return _PandasRow(value) if is_row and not isinstance(value.name, str) else _PandasFrame(value)


def _pandas_cells(column: Any) -> Cells:
    pandas = sys.modules["pandas"]
    return [None if cell is pandas.NA or cell is pandas.NaT else cell for cell in column.tolist()]


def _pandas_column(cells: Cells, dtype: Any) -> Any:
    column = sys.modules["pandas"].Series(cells, dtype=object)
    if dtype.name == "category":
        return column.astype("category")
    return column.astype(dtype) if dtype.type is str else column


class _Polars(Table):
    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self._is_frame = hasattr(value, "get_columns")
        self._series = value.get_columns() if self._is_frame else [value]
        self.names = [column.name for column in self._series] if self._is_frame else [value.name or None]
        self.columns = [column.to_list() for column in self._series]

    def metadata(self) -> list[Any]:
        enums = [column for column in self._series if column.dtype == sys.modules["polars"].Enum]
        return [_unused(column.dtype.categories, column) for column in enums]

    def replaced(self, columns: Mapping[int, Cells]) -> Any:
        new = [self._column(self._series[n], cells) for n, cells in columns.items()]
        return self.value.with_columns(new) if self._is_frame else new[0]

    @staticmethod
    def _column(old: Any, cells: Cells) -> Any:
        polars = sys.modules["polars"]
        if old.dtype.is_nested() or old.dtype in (polars.Binary, polars.Categorical, polars.Object):
            with suppress(TypeError, ValueError, polars.exceptions.PolarsError):
                return polars.Series(old.name, cells, dtype=old.dtype)
        return polars.Series(old.name, _as_texts(cells), dtype=polars.String)


class _Arrow(Table):
    """A table, a record batch or an array."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self._schema = getattr(value, "schema", None)
        self._arrays = [value] if self._schema is None else value.columns
        self.names = [None] if self._schema is None else self._schema.names
        self.columns = [array.to_pylist() for array in self._arrays]

    def metadata(self) -> list[Any]:
        unused = [
            _unused(chunk.dictionary.to_pylist(), cells)
            for array, cells in zip(self._arrays, self.columns, strict=True)
            for chunk in getattr(array, "chunks", [array])
            if hasattr(chunk, "dictionary")
        ]
        described = [] if self._schema is None else [self._schema, *self._schema]
        return [unused, [part.metadata for part in described]]

    def replaced(self, columns: Mapping[int, Cells]) -> Any:
        arrow, table = sys.modules["pyarrow"], self.value
        for n, cells in columns.items():
            try:
                array = arrow.array(cells, type=self._arrays[n].type)
            except (TypeError, arrow.ArrowException):
                array = arrow.array(_as_texts(cells))
            if self._schema is None:
                return arrow.chunked_array([array]) if hasattr(table, "chunks") else array
            table = table.set_column(n, self._schema.field(n).with_type(array.type), array)
        return table


class _Numpy(Table):
    """An array of any shape, or one record of a structured array."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self._numpy = numpy = sys.modules["numpy"]
        self._is_masked = hasattr(type(value), "mask")
        flat = (value if self._is_masked else numpy.asarray(value)).ravel()
        self.names = [*(flat.dtype.names or [None])]
        self._arrays = [flat if name is None else flat[name] for name in self.names]
        # Nanoseconds would be exported as long numbers, which can pass for a card's.
        self.columns = [(one.astype(str) if one.dtype.kind in "mM" else one).tolist() for one in self._arrays]

    def metadata(self) -> list[Any]:
        """The cells that a masked array hides."""
        arrays = self._arrays if self._is_masked else []
        return [array.data[self._numpy.ma.getmaskarray(array)].tolist() for array in arrays]

    def data(self) -> object:
        cells: Any = super().data()
        return cells if self.value.ndim == 1 else self._objects(cells).reshape(self.value.shape).tolist()

    def replaced(self, columns: Mapping[int, Cells]) -> Any:
        numpy, value, arrays = self._numpy, self.value, [*self._arrays]
        for n, cells in columns.items():
            is_text = arrays[n].dtype.kind in "SUT"  # its width may have to grow
            arrays[n] = numpy.array(cells, dtype=arrays[n].dtype.kind) if is_text else self._objects(cells)
        whole = arrays[0]
        if self.names != [None]:
            fields = dict(zip(self.names, arrays, strict=True))
            layout = [(name, array.dtype, array.shape[1:]) for name, array in fields.items()]
            whole = numpy.empty(value.size, (value.dtype.type, layout))
            for name, array in fields.items():
                whole[name] = array
        whole = whole.reshape(value.shape)
        if self._is_masked:
            return type(value)(whole, mask=value.mask)
        return whole.view(type(value)) if isinstance(value, numpy.ndarray) else whole[()]

    def _objects(self, cells: Cells) -> Any:
        return self._numpy.fromiter(cells, dtype=object, count=len(cells))


def _unused(categories: Iterable[Any], cells: Iterable[Any]) -> list[str]:
    return sorted({*map(str, categories)} - {*map(str, cells)})


def _as_texts(cells: Cells) -> Cells:
    """A typed column cannot hold a mask beside numbers or dates, so all of it becomes text."""
    return [cell if cell is None else getattr(cell, "isoformat", cell.__str__)() for cell in cells]


Reader = Callable[[Any], Table]

_READERS: dict[tuple[str, str], Reader] = {
    ("pandas", "DataFrame"): _PandasFrame,
    ("pandas", "Series"): _pandas_series,
    ("pandas", "Index"): _PandasIndex,
    ("pandas", "ExtensionArray"): _PandasArray,
    ("polars", "DataFrame"): _Polars,
    ("polars", "Series"): _Polars,
    ("pyarrow", "Table"): _Arrow,
    ("pyarrow", "RecordBatch"): _Arrow,
    ("pyarrow", "Array"): _Arrow,
    ("pyarrow", "ChunkedArray"): _Arrow,
    ("numpy", "ndarray"): _Numpy,
    ("numpy", "void"): _Numpy,
    ("sqlite3", "Row"): _SqliteRow,
    ("sqlalchemy", "Row"): _AlchemyRow,
    ("sqlalchemy", "RowMapping"): _AlchemyRow,
}


@lru_cache(maxsize=1024)
def table_reader(kind: type) -> Reader | None:
    """What reads values of this type, if they are tables, arrays or rows."""
    names = ((str(base.__module__).partition(".")[0], base.__name__) for base in kind.__mro__)
    return next(filter(None, map(_READERS.get, names)), None)
