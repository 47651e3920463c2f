"""Turns records into the rows of a sparse matrix, with no long table between."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from omopstack.covariates.kernels import Int32s, Int64s, place_by_row, unite_columns
from omopstack.covariates.records import Records

_ROWS_PER_TASK = 8192


@dataclass(frozen=True)
class Links:
    """A row gets a 1 in `columns[i]` if it has a record of `kinds[i]`."""

    records: Records
    kinds: ArrayLike
    columns: ArrayLike


def assemble(links: Sequence[Links], cells: sparse.csr_array, jobs: int) -> sparse.csr_array:
    """`cells`, with the ones that `links` give in its other columns. `cells` must have sorted indices."""
    height, width = cells.shape
    first_kinds, link_starts, link_columns = _link_table(links, width)
    record_starts, record_kinds = _records_by_row(first_kinds, link_starts, height)
    cell_starts, cell_columns = cells.indptr.astype(np.int64), cells.indices.astype(np.int32)
    inputs = (record_starts, record_kinds, link_starts, link_columns, cell_starts, cell_columns)
    cell_places = np.empty(cells.nnz, np.int64)

    def sweep(cursor: Int64s, out: Int32s) -> None:
        def task(row: int) -> None:
            marks = np.zeros(width // 64 + 1, np.uint64), np.zeros(width // 4096 + 1, np.uint64)
            unite_columns(row, min(row + _ROWS_PER_TASK, height), *inputs, *marks, cursor, out, cell_places)

        with ThreadPoolExecutor(jobs) as pool:
            list(pool.map(task, range(0, height, _ROWS_PER_TASK)))

    starts, indices = _count_then_fill(sweep, height)
    data = np.ones(indices.size, cells.dtype)
    data[cell_places] = cells.data
    starts = starts.astype(np.int32 if indices.size < 2**31 else np.int64)
    matrix = sparse.csr_array((data, indices, starts), shape=cells.shape)
    matrix.has_canonical_format = True
    return matrix


def indicators(links: Links, height: int, width: int) -> sparse.csr_array:
    return assemble([links], sparse.csr_array((height, width), dtype=np.int8), jobs=1)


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
