"""Labels written into a copy of an .h5ad, where Scanpy can plot them."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fedsc.errors import InputError
from fedsc.federated.values import Labelling
from fedsc.io.layout.arrays import texts
from fedsc.storage.atomic import replacing
from fedsc.storage.stamps import Stamp, require_unchanged

_LABEL, _CONFIDENCE = "fedsc_label", "fedsc_confidence"


def is_h5ad(path: Path) -> bool:
    """Whether it is AnnData of version 0.7 or later, whose obs can take a new column."""
    import h5py

    if not path.is_file() or not h5py.is_hdf5(path):
        return False
    with h5py.File(path, "r") as file:
        return isinstance(file.get("obs"), h5py.Group)


def require_h5ad(files: Sequence[Path]) -> None:
    if not any(map(is_h5ad, files)):
        raise InputError("--h5ad copies the input, and no input is an .h5ad of anndata 0.7 or later.")


def write_labelled_h5ad(source: Path, target: Path, labelling: Labelling, stamp: Stamp | None = None) -> None:
    """Copy `source`, adding fedsc_label (categorical; missing for -1) and fedsc_confidence to obs.

    `stamp` is the source's from before its rows were read. A file that has changed since is refused.
    """
    import h5py

    if target.exists() and target.samefile(source):
        raise InputError(f"{target} is the input, which is never changed. Name another file.")
    with replacing(target) as draft:
        shutil.copyfile(source, draft)
        require_unchanged(source, stamp)
        with h5py.File(draft, "r+") as file:
            obs = file["obs"]
            index = obs[texts([obs.attrs.get("_index", "_index")])[0]]
            if len(index if isinstance(index, h5py.Dataset) else index["values"]) != len(labelling.labels):
                raise InputError(f"{source} has changed since it was read. Run the command again.")
            for name in {_LABEL, _CONFIDENCE} & set(obs):
                del obs[name]
            names = np.array([str(label) for label in range(labelling.labels.max() + 1)], object)
            label = _marked(obs.create_group(_LABEL), "categorical")
            label.attrs["ordered"] = False
            _marked(label.create_dataset("codes", data=labelling.labels.astype(np.int32)), "array")
            _marked(label.create_dataset("categories", data=names, dtype=h5py.string_dtype()), "string-array")
            _marked(obs.create_dataset(_CONFIDENCE, data=labelling.confidence.astype(np.float32)), "array")
            order = dict.fromkeys((*texts(np.ravel(obs.attrs.get("column-order", ()))), _LABEL, _CONFIDENCE))
            obs.attrs["column-order"] = np.array(list(order), h5py.string_dtype())


def _marked(node: Any, encoding: str) -> Any:
    node.attrs.update({"encoding-type": encoding, "encoding-version": "0.2.0"})
    return node
