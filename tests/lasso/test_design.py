import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from omopstack.models.lasso import Design

matrices = arrays(
    float, array_shapes(min_dims=2, max_dims=2, min_side=0, max_side=14), elements=st.sampled_from([0, 1, 1, 3, -0.5])
)


@given(matrices, st.sampled_from([np.asarray, sp.csr_array, sp.csc_matrix]), st.integers(1, 9), st.integers(0, 99))
def test_a_design_behaves_as_its_matrix(X, kind, models, seed):
    rng = np.random.default_rng(seed)
    design = pickle.loads(pickle.dumps(Design(kind(X.astype(np.float32)))))
    rows, coef = np.flatnonzero(rng.random(len(X)) < 0.7), rng.normal(size=(X.shape[1], models))
    people = np.sort(rng.integers(-3, 3, len(rows)))
    assert design.shape == X.shape
    assert design.dot(coef, rows) == pytest.approx(X[rows] @ coef)
    assert np.array_equal(design.dot(coef[:, -1]), design.dot(coef)[:, -1])
    assert np.array_equal(design.take(rows).dot(coef), design.dot(coef, rows))
    assert np.array_equal(design.column_sums(rows), X[rows].sum(axis=0))
    assert np.array_equal(design.holders(), (X != 0).sum(axis=0))
    assert design.holders(rows, people).tolist() == [len(set(people[column != 0])) for column in X[rows].T]


def test_unsorted_repeated_and_explicitly_zero_entries_are_read_as_scipy_reads_them():
    X = sp.csr_array(([1.0, 0.0, 1.0, 1.0, 2.0, -2.0], [2, 1, 0, 2, 1, 1], [0, 4, 6]), shape=(2, 3))
    design = Design(X)
    assert design.dot(np.eye(3)).tolist() == [[1, 0, 2], [0, 0, 0]]
    assert design.holders().tolist() == [1, 0, 1]
    assert X.indices.tolist() == [2, 1, 0, 2, 1, 1]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda _: Design([[1, np.nan]]), "Column 1 of X"),
        (lambda _: Design(sp.csr_array([[np.inf, 0]])), "Column 0 of X"),
        (lambda _: Design([[1, 0, -1e200]]), "Column 2 of X"),
        (lambda _: Design([1, 2]), "rows and columns"),
        (lambda design: design.dot(np.ones(4)), "3 rows"),
        (lambda design: design.take([3]), "between 0 and 2"),
        (lambda design: design.take([-1]), "between 0 and 2"),
        (lambda design: design.column_sums([True, False, True]), "mask"),
        (lambda design: design.holders(people=[7, 8, 7]), "next to each other"),
        (lambda design: design.holders(people=[7]), "each of the 3 rows"),
    ],
)
def test_bad_input_is_named(use, message):
    with pytest.raises(ValueError, match=message):
        use(Design(np.eye(3)))
