"""Turns records into the rows of a sparse matrix, with no long table between."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from omopstack.covariates.kernels import Int32s, Int64s, place_by_row, unite_columns
from omopstack.covariates.records import Records

_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Links:
    """A row gets a 1 in `columns[i]` if it has a record of `kinds[i]`."""

    records: Records
    kinds: ArrayLike
    columns: ArrayLike


class MatrixRows:
    """`cells`, with the ones that `links` give in its other columns. `cells` must have sorted indices.

    Rows are built a block at a time, on demand, so that the whole matrix is never held in this large form.
    """

    def __init__(self, links: Sequence[Links], cells: sparse.csr_array) -> None:
        self._cells = cells
        self.height, self.width = cells.shape
        first_kinds, self._link_starts, self._link_columns = _link_table(links, self.width)
        self._record_starts, self._record_kinds = _records_by_row(first_kinds, self._link_starts, self.height)

    def spans(self) -> list[slice]:
        """The blocks in order. There is always one."""
        return [slice(row, row + _BLOCK_ROWS) for row in range(0, max(self.height, 1), _BLOCK_ROWS)]

    def block(self, rows: slice = slice(0, None)) -> sparse.csr_array:
        cells = self._cells[rows]
        records = (self._record_starts[rows.start :], self._record_kinds, self._link_starts, self._link_columns)
        inputs = (*records, cells.indptr.astype(np.int64), cells.indices.astype(np.int32))
        marks = np.zeros(self.width // 64 + 1, np.uint64), np.zeros(self.width // 4096 + 1, np.uint64)
        cell_places = np.empty(cells.nnz, np.int64)

        def sweep(cursor: Int64s, out: Int32s) -> None:
            unite_columns(*inputs, *marks, cursor, out, cell_places)

        starts, indices = _count_then_fill(sweep, cells.shape[0])
        data = np.ones(indices.size, cells.dtype)
        data[cell_places] = cells.data
        starts = starts.astype(np.int32 if indices.size < 2**31 else np.int64)
        matrix = sparse.csr_array((data, indices, starts), shape=cells.shape)
        matrix.has_canonical_format = True
        return matrix


def indicators(links: Links, height: int, width: int) -> sparse.csr_array:
    return MatrixRows([links], sparse.csr_array((height, width), dtype=np.int8)).block()


def _link_table(links: Sequence[Links], width: int) -> tuple[dict[Records, int], Int64s, Int32s]:
    """One numbering of all kinds, as each table's first number, and the columns of every kind in CSR form."""
    first_kinds: dict[Records, int] = {}
    count = 0
    for records in dict.fromkeys(link.records for link in links):
        first_kinds[records] = count
        count += records.kinds.height
    none = [np.empty(0, np.int64)]
    kinds = np.concatenate(none + [np.asarray(link.kinds, np.int64) + first_kinds[link.records] for link in links])
    columns = np.concatenate(none + [np.asarray(link.columns, np.int64) for link in links])
    table = sparse.csr_array((np.ones(kinds.size, bool), (kinds, columns)), shape=(count, width))
    return first_kinds, table.indptr.astype(np.int64), table.indices.astype(np.int32)


def _records_by_row(first_kinds: dict[Records, int], link_starts: Int64s, height: int) -> tuple[Int64s, Int32s]:
    def sweep(cursor: Int64s, out: Int32s) -> None:
        for records, first_kind in first_kinds.items():
            for rows, kinds in records.batches:
                place_by_row(rows, kinds, first_kind, link_starts, cursor, out)

    return _count_then_fill(sweep, height)


def _count_then_fill(sweep: Callable[[Int64s, Int32s], None], height: int) -> tuple[Int64s, Int32s]:
    """Where each row starts, and the rows' contents."""
    starts = np.zeros(height + 1, np.int64)
    sweep(starts[1:], np.empty(0, np.int32))
    np.cumsum(starts, out=starts)
    out = np.empty(starts[-1], np.int32)
    sweep(starts[:-1].copy(), out)
    return starts, out
