"""What a user can say about a file when the file does not say it itself."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class ReadOptions(BaseModel):
    """Each field but the last two is the flag of the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    #: Where the file keeps its features. None lets the format, the content or the job's names decide.
    features_in: Literal["columns", "rows"] | None = None
    id_column: str | None = None
    #: A column of known classes. It is never a feature.
    truth: str | None = None
    #: Columns or features to leave out.
    drop: tuple[str, ...] = ()
    #: Numeric columns to use as features although they look like ids or labels.
    keep: tuple[str, ...] = ()
    #: Spellings of a missing cell, beyond the usual ones.
    missing: tuple[str, ...] = ()
    #: How to fill missing cells. None refuses them.
    impute: Literal["mean", "median", "zero"] | None = None
    #: What the names of the columns to use start or end with, where a file has several for each sample.
    block: str | None = None
    #: A list of names, for a file that has none.
    feature_names: Path | None = None

    separator: str | None = Field(default=None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    #: The line of the header, from 1; 0 if there is none.
    header_line: int | None = Field(default=None, ge=0)
    #: The sheet of a workbook, the variable of a MATLAB file, or the layer of an h5ad.
    matrix: str | None = None
    #: The index of a libsvm file's first feature.
    first_index: int | None = Field(default=None, ge=0, le=1)
    #: The most bytes that the table may take in memory. None is half of the machine's memory.
    max_size: int | None = Field(default=None, gt=0)

    #: Set for a job with noise: no row may then have a say in how another is read.
    noised: bool = Field(default=False, exclude=True)
    #: That job's list of features.
    listed: tuple[str, ...] = Field(default=(), exclude=True)

    def changed(self, **fields: object) -> "ReadOptions":
        return self.model_copy(update=fields)


DEFAULTS = ReadOptions()
