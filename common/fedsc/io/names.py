"""When two names are the same."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

_ENSEMBL_VERSION = re.compile(r"^(ens[a-z]*\d{6,})\.\d+", re.IGNORECASE)


def exact_key(name: str) -> str:
    """The same for names that differ in spaces or an Ensembl version."""
    return _ENSEMBL_VERSION.sub(r"\1", "".join(unicodedata.normalize("NFKC", name).split()))


def name_key(name: str) -> str:
    """The same for names that differ in letter case too."""
    return exact_key(name).casefold()


def _as_r_writes(name: str) -> str:
    """R's make.names, which read.csv and data.frame apply to every column."""
    start = "" if re.match(r"[^\W\d_]|\.(?!\d)", name) else "X"
    return exact_key(start + re.sub(r"[^\w.]", ".", name))


def match_names(have: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """The place in `have` of each wanted name, or -1.

    The closest spelling goes first, and a match counts only if neither side has a second candidate. So
    the fly's `Dl` and `dl` stay apart, while `tp53` finds `TP53` and `HLA.DRA` finds `HLA-DRA`.
    """
    places = [-1] * len(wanted)
    for own_key, their_key in (
        (exact_key, exact_key),
        (name_key, name_key),
        (exact_key, _as_r_writes),
        (_as_r_writes, exact_key),
    ):
        asks = _by_key(wanted, (at for at, place in enumerate(places) if place < 0), their_key)
        offers = _by_key(have, set(range(len(have))).difference(places), own_key) if asks else {}
        for key in asks.keys() & offers.keys():
            # R numbers the names that fall together: CD4+ and CD4- become CD4. and CD4..1
            numbered = own_key is not their_key and f"{key}.1" in (offers if own_key is exact_key else asks)
            if len(asks[key]) == len(offers[key]) == 1 and not numbered:
                places[asks[key][0]] = offers[key][0]
    return places


def _by_key(names: Sequence[str], places: Iterable[int], key: Callable[[str], str]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for place in places:
        groups[key(names[place])].append(place)
    return groups


def unclear(have: Sequence[str], wanted: Sequence[str], places: Sequence[int]) -> list[str]:
    """The names in `have` that were not matched because several answer to one wanted name."""
    if not (unmatched := {name_key(name) for name, at in zip(wanted, places, strict=True) if at < 0}):
        return []
    left = (have[place] for place in sorted(set(range(len(have))).difference(places)))
    return list(dict.fromkeys(name for name in left if name_key(name) in unmatched))


def places_of(names: Sequence[str], asked: Iterable[str | None]) -> set[int]:
    """What flags such as --drop name. Letter case counts only where it tells two names apart."""
    if not (given := [name for name in asked if name]):
        return set()
    found, alike = set(), _by_key(names, range(len(names)), name_key)
    for name in given:
        near = alike.get(name_key(name), [])
        found.update([place for place in near if exact_key(names[place]) == exact_key(name)] or near)
    return found


def respelled(lists: Sequence[Sequence[str]]) -> list[list[str]]:
    """The lists, with names that match spelled alike: as where they come first, but not as R wrote them."""
    known: list[str] = []
    placed = []
    for names in lists:
        distinct = list(dict.fromkeys(names))
        places = dict(zip(distinct, match_names(known, distinct), strict=True))
        for name, place in places.items():
            if place < 0:
                places[name] = len(known)
                known.append(name)
            elif name != known[place] and exact_key(name) != known[place] == _as_r_writes(name):
                known[place] = name
        placed.append([places[name] for name in names])
    return [[known[place] for place in own] for own in placed]


def overlap(names: Iterable[str] | None, wanted: Iterable[str]) -> int:
    return len(set(map(name_key, names or ())) & set(map(name_key, wanted)))


def repeated(names: Sequence[str], key: Callable[[str], str] = name_key) -> list[str]:
    keys = list(map(key, names))
    counts = Counter(keys)
    return list(dict.fromkeys(name for name, own in zip(names, keys, strict=True) if counts[own] > 1))
