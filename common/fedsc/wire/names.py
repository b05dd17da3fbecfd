"""Names of sites, jobs and data sets, which end up in file names and certificates."""

import re

from fedsc.errors import InputError

#: X.509 allows a common name no more.
_MOST_BYTES = 64


def check_name(name: str, kind: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", name) or len(name.encode()) > _MOST_BYTES:
        raise InputError(
            f"{name[:80]!r} cannot name a {kind}. Use up to {_MOST_BYTES} letters, digits, "
            '"_", "." and "-", starting with a letter or a digit.'
        )
    return name


def printable(text: str) -> str:
    """Text from the other side, without the control characters that could drive a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text[:2000])
