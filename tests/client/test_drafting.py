"""A saved summary's key. One that changes costs every site a release."""

from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from fedsc.federated.settings import LocalSettings
from fedsc.io import Recipe
from fedsc_client.drafting import inputs_of

#: As release 0.1 computes them.
KEYS = {
    "5764e83a49d7cc52cd160b06a82346b9b594f41053857196620fea79f558f896": ({}, None),
    "8f3aefc91f43ac6683119c7b2a03e2d5a7bdbfeac5e92cba5e85d73abe040e36": (
        {"method": "kfed", "max_local_clusters": 3, "min_distance": 0.0},
        (7, "north"),
    ),
    "b6d57f9452c10c0b63237a49f05c75134728ba421c84835584e04b09c02c4f48": ({"epsilon": 2.0}, None),
}


@dataclass(frozen=True, kw_only=True)
class LaterSettings(LocalSettings):
    later: int = 1


class LaterRecipe(Recipe):
    later: int = 1


def key(settings, recipe, seeded=None):
    task = SimpleNamespace(dataset="rna", features=("a", "é'"))
    return inputs_of(task, SimpleNamespace(digest="ab", recipe=recipe), settings, seeded)


@pytest.mark.parametrize(("settings", "recipe"), [(LocalSettings, Recipe), (LaterSettings, LaterRecipe)])
def test_keys_are_those_of_the_release_even_with_new_fields(settings, recipe):
    for expected, (fields, seeded) in KEYS.items():
        assert key(settings(**fields), recipe(kind="counts"), seeded) == expected


def test_a_new_field_counts_once_it_is_used():
    keys = {key(LaterSettings(epsilon=2.0, later=a), LaterRecipe(later=b)) for a in (1, 2) for b in (1, 2)}
    assert len(keys) == 4
