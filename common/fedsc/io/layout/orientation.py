"""Whether a file keeps one sample a line, or one feature a line."""

import numpy as np

from fedsc.arrays import Floats
from fedsc.io.layout import vocabulary


def is_transposed(corner: str, across: list[str], down: list[str], values: Floats) -> bool | None:
    """Judge by the header (`across`), the first column (`down`) and its heading. None if they do not tell."""
    features_down = vocabulary.names_features(corner) or vocabulary.are_features(down)
    features_across = vocabulary.are_features(across)
    for_rows = features_down or vocabulary.are_samples(across)
    for_columns = features_across or vocabulary.are_samples(down) or vocabulary.names_samples(corner)
    if for_rows != for_columns:
        # A table may well describe genes by length and GC content, and then the genes are its rows.
        return (
            None
            if for_rows and _has_mixed_columns(values) and not vocabulary.are_samples(across)
            else for_rows
        )
    if for_rows:
        return None if features_down == features_across else features_down
    genes_down, genes_across = vocabulary.may_be_genes(down), vocabulary.may_be_genes(across)
    if genes_across and not genes_down:
        return False
    if _has_mixed_columns(values):
        return False
    if genes_down:
        return None
    if vocabulary.are_lettered_features(across) != vocabulary.are_lettered_features(down):
        if vocabulary.are_lettered_features(across):
            return False
        if vocabulary.are_serial(across):
            return None
    # A heading over the ids, or ids that count, are how a table of samples is usually written.
    if corner or all(map(str.isdigit, down[:100])):
        return None if vocabulary.are_serial(across) and _has_mixed_columns(values.T) else False
    return False if vocabulary.are_serial(down) and not vocabulary.are_serial(across) else None


def _has_mixed_columns(values: Floats) -> bool:
    """Samples of one assay are alike. Columns of whole numbers beside columns of fractions are features."""
    some = values[:500, :500]
    some = some[:, np.isfinite(some).sum(axis=0) >= 5]
    some = some[:, np.nan_to_num(some).any(axis=0)]
    fractions = (np.nan_to_num(some, posinf=0, neginf=0) % 1 != 0).sum(axis=0) / np.isfinite(some).sum(axis=0)
    return bool(
        10 * (fractions == 0).sum() >= len(fractions) and (fractions > 0.5).any() and (fractions == 0).any()
    )
