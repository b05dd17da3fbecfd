"""Rows that were read stay as they were, whatever becomes of their file."""

import os

import numpy as np
import pytest

from fedsc.federated.values import Labelling
from fedsc.io import read_table
from fedsc.io.h5ad_labels import write_labelled_h5ad
from fedsc.storage.stamps import FileChanged, stamp_of
from tests.io.test_formats import save_h5ad


@pytest.mark.parametrize("order", "CF")
def test_the_rows_of_an_npy_outlast_its_rewriting(tmp_path, order):
    values = np.asarray(np.random.default_rng(0).normal(size=(3000, 5)), order=order)
    np.save(path := tmp_path / "rows.npy", values)
    table = read_table(path)
    np.save(path, values[::-1])
    assert np.array_equal(table.rows, values)
    path.write_bytes(b"")
    assert np.array_equal(table.rows, values)


def test_a_swapped_h5ad_of_the_same_size_and_date_gets_no_labels(tmp_path):
    save_h5ad(source := tmp_path / "a.h5ad")
    save_h5ad(other := tmp_path / "b.h5ad")
    stamp = stamp_of(source)
    os.utime(other, ns=(0, source.stat().st_mtime_ns))
    other.replace(source)
    with pytest.raises(FileChanged):
        write_labelled_h5ad(source, tmp_path / "copy.h5ad", Labelling(np.array([1, 0]), np.ones(2)), stamp)
    assert list(tmp_path.iterdir()) == [source]
