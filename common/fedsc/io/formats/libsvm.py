"""The sparse text of libsvm and SVMlight."""

import io
import re
from copy import copy
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from fedsc.errors import InputError
from fedsc.io.feature_list import read_feature_list
from fedsc.io.layout.arrays import array_table
from fedsc.io.layout.by_header import WHY
from fedsc.io.limits import require_shape
from fedsc.io.options import ReadOptions
from fedsc.io.table import Table
from fedsc.io.text import Text
from fedsc.words import quoted

_VALUE = r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|nan|inf)"
_LINE = re.compile(rf"\s*({_VALUE}(\s+qid:\d+)?(\s+\d{{1,9}}:{_VALUE})*)?\s*(#.*)?\s*")


def read(path: Path, options: ReadOptions, text: Text) -> Table:
    if options.noised and (options.first_index is None or options.feature_names is None):
        raise InputError(
            f"{path} is libsvm, which states neither its first index nor its number of features. {WHY}, so "
            "pass --first-index 0 or 1, and --feature-names FILE with one name a feature."
        )
    content = io.BytesIO()
    content.writelines(line.encode() for line in copy(text))
    content.seek(0)
    try:
        # Read from 0 whatever the file does, so that an unused first feature cannot shift the others.
        rows, labels = load_svmlight_file(content, zero_based=True)
    except (ValueError, OverflowError):
        for number, line in enumerate(text, 1):
            if not _LINE.fullmatch(line):
                raise InputError(
                    f"{path}, line {number}: {quoted(line.strip())} is not a label and index:value pairs."
                ) from None
        raise
    require_shape(rows.shape[0], rows.shape[1], path, options)
    uses_zero = bool(rows.nnz and rows.indices.min() == 0)
    first = int(not uses_zero) if options.first_index is None else options.first_index
    if first and uses_zero:
        raise InputError(f"{path} has a feature with the index 0. Pass --first-index 0.")
    width = rows.shape[1] - first
    if options.feature_names is not None:
        # The format cannot say that the last features are zero throughout.
        width = max(width, len(read_feature_list(options.feature_names)))
    rows = sparse.csr_array((rows.data, rows.indices - first, rows.indptr), (rows.shape[0], width))
    table = array_table(rows, {"label": np.asarray(labels)}, path, options)
    if options.first_index is not None:
        return table
    return table.noting(f"Feature indices are taken to start at {first}. --first-index sets that.")
