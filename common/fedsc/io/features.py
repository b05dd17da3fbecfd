"""Feature names: when two are the same, and which columns answer to a job's list."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from fedsc.errors import InputError
from fedsc.io.table import Table
from fedsc.words import counted, listed

_ENSEMBL_VERSION = re.compile(r"^(ens[a-z]*\d{6,})\.\d+")
_MONTH = "(jan|feb|mar|apr|sep|oct|nov|dec|m[äa]r?z|mrz|okt|dez)[a-z]?\\.?"
_DATE = re.compile(
    rf"\d\d?[-/ .]+{_MONTH}([-/ ]\d{{2,4}})?|{_MONTH}[-/ ]\d\d|\d{{4}}-\d\d-\d\d( 00:00:00)?"
    r"|\d\d?[/.]\d\d?[/.]\d{4}",
    re.IGNORECASE,
)


def name_key(name: str) -> str:
    """The same for names that differ in letter case, spaces or an Ensembl version."""
    plain = "".join(unicodedata.normalize("NFKC", name).casefold().split())
    return _ENSEMBL_VERSION.sub(r"\1", plain)


def shared_order(names: Iterable[str]) -> list[str]:
    """The order that every site finds by itself. Numbers sort by value, so pixels stay in their places."""

    def rank(name: str) -> tuple[str, str]:
        key = name_key(name)
        return re.sub(r"\d+", lambda digits: digits[0].zfill(12), key), key

    return sorted(names, key=rank)


def feature_digest(table: Table) -> str:
    """Equal at two sites exactly when their features match: by name, or else in number."""
    if table.features is None:
        text = f"fedsc features 1: {table.n_features} unnamed"
    else:
        text = "\n".join(["fedsc features 1: named", *sorted(map(name_key, table.features))])
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def common_features(lists: Sequence[Sequence[str]], min_share: float = 1) -> list[str]:
    """The names that this share of the lists have and that none repeats, spelled as where they come first."""
    counts = [Counter(map(name_key, names)) for names in lists]
    holders = Counter(key for count in counts for key in count)
    twice = {key for count in counts for key in count if count[key] > 1}
    spelled = {name_key(name): name for names in reversed(lists) for name in names if name}
    return shared_order(
        name for key, name in spelled.items() if key not in twice and holders[key] / len(lists) >= min_share
    )


def overlap(names: Iterable[str] | None, wanted: Iterable[str]) -> int:
    return len(set(map(name_key, names or ())) & set(map(name_key, wanted)))


def repeated(names: Sequence[str]) -> list[str]:
    counts = Counter(map(name_key, names))
    return list(dict.fromkeys(name for name in names if counts[name_key(name)] > 1))


def dates_note(names: Sequence[str]) -> str:
    """Empty unless a few names are dates. Where most are, they are meant to be."""
    dates = [name for name in names if _DATE.fullmatch(name)]
    if not dates or len(dates) > max(len(names) // 2, 1):
        return ""
    return (
        f"{listed(dates)}: a spreadsheet may have made these dates from gene names such as SEPT2 or "
        "MARCH1. Restore the names from the original file."
    )


def lacking_message(table: Table, absent: Sequence[str], total: int) -> str:
    message = (
        f"{table.source} lacks {len(absent):,} of the job's {counted(total, 'feature')}: "
        f"{listed(absent)}. Add them, or agree on a list with `fedsc features common`."
    )
    if overlap(table.ids, absent) > total // 2:
        message += f" They name its rows: try --features-in {'columns' if table.transposed else 'rows'}."
    if table.categories and any("=" in name for name in absent):
        message += " Names such as column=level go with --recipe table."
    return message


def match_features(table: Table, wanted: Sequence[str], may_lack: float = 0) -> list[int]:
    """The table's column for each wanted name. A share `may_lack` of them may have none, and get -1."""
    if table.features is None:
        raise InputError(
            f"{table.source} does not name its features, and the job matches them by name. "
            "Pass --feature-names FILE, with one name a line in the order of the columns."
        )
    names = table.features
    if table.aliases is not None and overlap(table.aliases, wanted) > overlap(names, wanted):
        names = table.aliases
    places = {name_key(name): place for place, name in enumerate(names)}
    keys = [name_key(name) for name in wanted]
    needed = set(keys)
    faults = []
    absent = [name for name, key in zip(wanted, keys, strict=True) if key not in places]
    if len(absent) > may_lack * len(wanted):
        faults.append(lacking_message(table, absent, len(wanted)))
    if twice := [name for name in repeated(names) if name_key(name) in needed]:
        faults.append(
            f"{table.source} repeats the feature names {listed(twice)} (letter case, spaces and Ensembl "
            "versions aside). Merge or rename them, or leave them out of the job with --drop."
        )
    if faults:
        raise InputError(" ".join([*faults, dates_note(names)]).strip())
    if len(needed) < len(keys):
        raise InputError(f"The job's feature list repeats {listed(repeated(wanted))}. List each name once.")
    return [places.get(key, -1) for key in keys]
