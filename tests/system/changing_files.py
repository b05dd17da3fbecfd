"""A site's CSV as it changes over time, and the check that labels belong to its rows."""

import csv
from collections import Counter

import numpy as np


class DataFile:
    """Three groups that are far apart. A row's id ends in its group."""

    def __init__(self, path, seed, n_rows=90):
        self.path, self._rng, self._lines = path, np.random.default_rng(seed), []
        #: The ids of each whole file that there has been.
        self.versions = []
        self.change(more=n_rows)

    @property
    def text(self):
        return "".join(["id," + ",".join(f"f{column}" for column in range(12)) + "\n", *self._lines])

    def change(self, more=0):
        """Sort the rows anew, and add some."""
        for number in range(len(self._lines), len(self._lines) + more):
            row = 10 * np.eye(3, 12)[number % 3] + self._rng.normal(scale=0.5, size=12)
            self._lines.append(f"row{number}-{number % 3},{','.join(map(str, row.round(3)))}\n")
        self._rng.shuffle(self._lines)
        self.versions.append([line.partition(",")[0] for line in self._lines])
        self.write()

    def write(self, lines=None):
        """With `lines`, as a copy that has got so far."""
        self.path.write_text("".join(self.text.splitlines(keepends=True)[: lines and lines + 1]))

    def check(self, labels_file):
        with labels_file.open(newline="") as file:
            _, *found = csv.reader(file)
        assert [line[0] for line in found] in self.versions, f"{labels_file} is not of a whole file"
        # Labels on the wrong ids would be right for about a third.
        pairs = Counter((line[0][-1], line[1]) for line in found)
        assert sum(count for _, count in pairs.most_common(3)) > 0.9 * len(found), labels_file
