"""Whether a file keeps one sample a line, or one feature a line."""

import numpy as np

from fedsc.arrays import Floats
from fedsc.io.layout import vocabulary
from fedsc.io.layout.blocks import blocks_of


def is_transposed(corner: str, across: list[str], down: list[str], values: Floats) -> bool | None:
    """Judge by the header (`across`), the first column (`down`) and its heading. None if they do not tell."""
    if (vocabulary.names_features(corner) or corner == "Accession") and any(blocks_of(across)):
        return True
    features_down = vocabulary.names_features(corner) or vocabulary.are_features(down)
    features_across, samples_across = vocabulary.are_features(across), vocabulary.are_samples(across)
    for_rows = features_down or samples_across
    for_columns = features_across or vocabulary.are_samples(down) or vocabulary.names_samples(corner)
    if for_rows and for_columns:
        return None if features_down == features_across else features_down
    if for_rows:
        # A table may well describe genes by length and GC content, and then the genes are its rows.
        return True if samples_across or not _has_mixed_columns(values) else None
    if for_columns or _has_mixed_columns(values):
        return False
    # From here on there are only hints. They may leave the question open, and never turn the table.
    if vocabulary.may_be_genes(down):
        return None
    lettered_down, lettered_across = map(vocabulary.are_lettered_features, (down, across))
    if vocabulary.may_be_genes(across) or (lettered_across and not lettered_down):
        return False
    if lettered_down and not lettered_across and vocabulary.are_serial(across):
        return None
    # A heading over the ids, or ids that count, are how a table of samples is usually written.
    if corner or all(map(str.isdigit, down[:100])):
        return None if vocabulary.are_serial(across) and _has_mixed_columns(values.T) else False
    return False if vocabulary.are_serial(down) and not vocabulary.are_serial(across) else None


def _has_mixed_columns(values: Floats) -> bool:
    """Samples of one assay are alike. Columns of whole numbers beside columns of fractions are features."""
    some = values[:, np.isfinite(values).sum(axis=0) >= 5]
    some = some[:, np.nan_to_num(some).any(axis=0)]
    fractions = (np.nan_to_num(some, posinf=0, neginf=0) % 1 != 0).sum(axis=0) / np.isfinite(some).sum(axis=0)
    return bool(
        10 * (fractions == 0).sum() >= len(fractions) and (fractions > 0.5).any() and (fractions == 0).any()
    )
