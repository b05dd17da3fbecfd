"""TOML files as people and their editors save them."""

import re
import tomllib
from pathlib import Path
from typing import Any

from fedsc.errors import InputError
from fedsc.io.text import decoded

BACKSLASHES = r"Put a Windows path in single quotes: 'C:\data\rows.csv'."
_MOST_BYTES = 1 << 20


def read_toml(path: Path, what: str) -> dict[str, Any]:
    """`what` names the kind of file, for errors. One that cannot be opened raises OSError."""
    with path.open("rb") as file:
        data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise InputError(f"{path} is too large to be a {what}. Check the path.")
    text, encoding = decoded(data)
    if not encoding.startswith("utf"):
        raise InputError(f"{path} is not in UTF-8. Save it again as UTF-8.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. {_cure(text, str(error))}") from None


def _cure(text: str, error: str) -> str:
    """For what copying from a page or a word processor leaves on the faulty line."""
    place = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(place[1]) - 1] if place else text
    if line.lstrip().startswith("```"):
        return "Remove the lines of ``` that came with the example."
    if not line.replace("\t", "").replace("\n", "").isprintable():
        return "It has an invisible character, such as a no-break space. Type the line again."
    return BACKSLASHES if "\\" in line else 'Write each line as name = "value", with straight quotes.'
