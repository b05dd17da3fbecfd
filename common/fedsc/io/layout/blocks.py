"""Tables that give each sample several columns, one in each block: "Intensity S1", "LFQ intensity S1"."""

import re
from collections import Counter
from collections.abc import Sequence

from fedsc.errors import InputError
from fedsc.io.names import name_key
from fedsc.io.options import ReadOptions
from fedsc.words import listed, quoted

# Only such a word marks a block: WT_1, WT_2, KO_1 and KO_2 have the same form, and are four samples.
_WORD = (
    r"(intensit(y|ies)|(max)?lfq|ibaq|peptides|psms|abundances?|quantity|coverage|spectral|razor|unique|ratio"
    r"|counts?|reads|tpm|[fr]pkm|cpm|normali[sz]ed|corrected|signal|detection|pval|area|height)"
)
_MEASURE = re.compile(rf"(?<![a-z]){_WORD}(.*(?<![a-z]){_WORD})?(?![a-z\d])\)?", re.IGNORECASE)


def _ends(name: str) -> tuple[str, str]:
    """The name up to its last such word, and from its first."""
    return (name[: found.end()], name[found.start() :]) if (found := _MEASURE.search(name)) else ("", "")


def blocks_of(names: Sequence[str]) -> list[str]:
    """Each name's block: a start or an end that it shares with others. Empty where it has none."""
    sizes = Counter(part for name in names for part in set(_ends(name)))
    larger = (max(_ends(name), key=sizes.__getitem__) for name in names)
    return [
        part if sizes[part] > 1 and part != name else "" for part, name in zip(larger, names, strict=True)
    ]


def in_block(names: Sequence[str], options: ReadOptions, source: object) -> list[bool]:
    """`--block Intensity` takes "S1 Intensity" and not "S1 MaxLFQ Intensity". A bare "Intensity" is a sum."""
    block = options.block or ""
    key = name_key(block)
    chosen = [key in map(name_key, _ends(name)) and key != name_key(name) for name in names]
    if not any(chosen) and not (options.noised and _MEASURE.search(block)):
        chosen = [(own.startswith(key) or own.endswith(key)) and own != key for own in map(name_key, names)]
    if not any(chosen):
        raise InputError(
            f"{source} has no columns that start or end with {quoted(block)}, which --block names. "
            f"It has {listed(dict.fromkeys(filter(None, blocks_of(names))) or names)}."
        )
    return chosen


def require_one_block(names: Sequence[str], source: object) -> None:
    blocks = Counter(blocks_of(names))
    if len(blocks) > 1:
        choices = ", ".join(f"--block {quoted(block)} ({size:,})" for block, size in blocks.items() if block)
        raise InputError(
            f"{source} has one feature a line, and its columns seem to be of several kinds. Choose the "
            f'samples with one of {choices}. If every column is a sample, pass --block "".'
        )
