"""Public files, byte for byte as their makers saved them."""

import numpy as np
import pytest

from fedsc.errors import InputError
from fedsc.io import ReadOptions, Recipe, prepare, read_table

# File: shape, a row, a feature, the cell there, and the flag that a message must ask for first.
KNOWN = {
    "example_tsv.txt": ((29, 38), "Col-1", "CDK4", -0.792803571, {"features_in": "rows"}),
    "GSE285754_series_matrix.txt": ((18, 757), "GSM8708195", "1", 25.99, {}),
    "test_p100.gct": ((96, 96), "PM7-27493-002A02-3", 0, 1.034568, {"impute": "mean"}),
    "10x_v3": ((1107, 507), "AAACCCAAGGAGAGTA-1", "BACH1", 3, {}),
    "pbmc-small.h5ad": ((80, 20), "ATGCCAGAACGACT", "IGLL5", -0.193495, {}),
    "pbmc-small-x-csr.h5ad": ((80, 20), "ATGCCAGAACGACT", "IGLL5", -0.193495, {}),
    "lymphoma.mat": ((96, 4026), 0, 0, 2, {}),
    "pbmc_raw.txt": ((80, 230), "ATGCCAGAACGACT", "IL7R", 5, {}),
    "plantTraits.csv": ((136, 31), "Aceca", "pdias", 96.84, {"impute": "mean"}),
    "azodyn.csv": ((188, 19), 0, "Rdt", 45.19, {}),
    "Suillus_Table_S1.xlsx": ((22, 7), 0, "genome_size (Mbp)", 50.81, {}),
    "penguins.parquet": ((342, 4), 0, "bill_length", 39.1, {}),
    "ionosphere.arff": ((351, 34), 0, "a03", 0.99539, {}),
    "heart_scale": ((270, 13), 0, 0, 0.708333, {}),
    "featurecounts_yeast.txt": ((24, 2000), "alignment/WT_1A.sorted.bam", "YDL246C", 10, {}),
    "penguins_raw.csv": ((344, 6), 0, "Culmen Length (mm)", 39.1, {"impute": "mean"}),
}


@pytest.mark.parametrize("name", KNOWN)
def test_shape_and_known_cell(shared, name):
    shape, row, feature, value, flags = KNOWN[name]
    path = shared / "files" / name
    for flag in flags:
        with pytest.raises(InputError, match="--" + flag.replace("_", "-")):
            prepare(read_table(path), None, Recipe())
    table = read_table(path, ReadOptions(**flags))
    assert table.rows.shape == prepare(table, None, Recipe()).rows.shape == shape
    row = table.ids.index(row) if isinstance(row, str) else row
    feature = table.features.index(feature) if isinstance(feature, str) else feature
    np.testing.assert_allclose(table.rows[row, feature], value, atol=1e-6)


def test_a_three_dimensional_matlab_array_is_refused(shared):
    with pytest.raises(InputError, match=r"3-D array \(10 x 544 x 2\)"):
        read_table(shared / "files" / "bbcsport_2view.mat")
