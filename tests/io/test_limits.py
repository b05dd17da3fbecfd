"""Small files that claim, or unpack to, far more than memory."""

import gzip
import os
import struct
import subprocess
import sys
import zipfile
import zlib

import flowio
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from fedsc.errors import InputError
from fedsc.io import ReadOptions, read_table

UNDER_A_CAP = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
from fedsc.errors import InputError
from fedsc.io import read_table
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        print(path, "was read as", read_table(path).rows.shape)
    except InputError as error:
        print(error)
"""


def zip_claiming(path, name, size):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(name, b"0")
        archive.getinfo(name).file_size = size


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")
def test_each_is_refused_by_its_size_under_a_memory_cap(tmp_path):
    million = 10**6
    # Joined gzip members are one stream: 20 GB of cells, of blank lines, and of one line.
    for name, piece in (("cells", b"0," * 499 + b"0\n"), ("blank", b"\n" * 1000), ("line", b"1" * 1000)):
        (tmp_path / f"{name}.csv.gz").write_bytes(gzip.compress(piece * 10_000) * 2000)
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (million, million)}
        np.lib.format.write_array_header_1_0(file, header)
    with zipfile.ZipFile(tmp_path / "header.npz", "w") as archive:
        archive.write(tmp_path / "a.npy", "X.npy")
    zip_claiming(tmp_path / "large.npz", "X.npy", 10**12)
    zip_claiming(tmp_path / "a.xlsx", "xl/workbook.xml", 10**12)
    np.savez(tmp_path / "sparse.npz", format="coo", shape=[10**12, 3], data=[1.0], row=[0], col=[0])
    with h5py.File(tmp_path / "a.h5ad", "w") as file:
        file.create_dataset("X", (million, million), "f4", chunks=True)
        file["obs"] = file["var"] = 0
    banner = "%%MatrixMarket matrix coordinate real general\n"
    (tmp_path / "a.mtx").write_text(f"{banner}{million} {million} {10**12}\n1 1 1\n")
    (tmp_path / "a.gct").write_text(f"#1.2\n{million}\t{million}\nName\tDescription\ta\n")
    (tmp_path / "a.libsvm").write_text("1 1:1 2000000000:1\n")
    packed = zlib.compress(struct.pack("<II", 14, 4 * 10**9) + bytes(99))
    start = b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM"
    (tmp_path / "a.mat").write_bytes(start + struct.pack("<II", 15, len(packed)) + packed)
    nothing = pa.nulls(10**7)
    pq.write_table(pa.table({str(column): nothing for column in range(8)}), tmp_path / "a.parquet")
    with h5py.File(tmp_path / "a.loom", "w") as file:
        file.create_dataset("matrix", (million, million), "f4", chunks=True)
        file.create_group("col_attrs")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_group("hg19").update(shape=[3, 10**12], barcodes=[0], indptr=[0])
    one = pd.DataFrame({"a": np.ones(77)})
    for name, write, code in (("a.sav", pyreadstat.write_sav, "<i"), ("a.dta", pyreadstat.write_dta, "<q")):
        write(one, tmp_path / name)
        content = (tmp_path / name).read_bytes()
        claim = content.replace(struct.pack(code, 77), struct.pack(code, 10**9))
        (tmp_path / name).write_bytes(claim)
    pyreadstat.write_xport(one, tmp_path / "a.xpt")
    with (tmp_path / "a.fcs").open("wb") as file:
        flowio.create_fcs(file, [1.0] * 1000, ["CD3"])
    content = (tmp_path / "a.fcs").read_bytes()
    (tmp_path / "a.fcs").write_bytes(content.replace(b"$TOT/1000/$P1B/32", b"$TOT/999999999999"))
    os.truncate(tmp_path / "a.xpt", 80 * 10**8)

    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP, tmp_path], capture_output=True, text=True)
    messages = done.stdout.splitlines()
    assert len(messages) == len(list(tmp_path.iterdir())), done.stderr
    assert [line for line in messages if "limit" not in line and "claims" not in line] == []


def test_max_size_sets_the_limit(tmp_path):
    np.savetxt(tmp_path / "a.csv", np.ones((100, 50)), "%d", ",")
    with pytest.raises(InputError, match="--max-size"):
        read_table(tmp_path / "a.csv", ReadOptions(max_size=20_000))
    assert read_table(tmp_path / "a.csv", ReadOptions(max_size=100_000)).rows.shape == (100, 50)
