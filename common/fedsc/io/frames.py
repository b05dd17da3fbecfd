"""pandas frames, read through their own methods so that pandas is no dependency."""

from typing import Any

import numpy as np

from fedsc.io.table import Table


def from_frame(frame: Any) -> Table:
    numeric = frame.select_dtypes(["number", "bool"])
    names = tuple(map(str, numeric.columns))
    return Table(rows=numeric.to_numpy(np.float64), ids=[str(i) for i in frame.index], features=names)
