"""All that a program written against 0.1 may use is still there. More may be added."""

import json

import pytest
from google.protobuf import descriptor_pool, message_factory

from fedsc import FedSC, SparseSubspaceClustering
from fedsc.errors import InputError
from fedsc.io import ReadOptions, Recipe, prepare, read_table
from fedsc.resources import Resources, using
from tests.compatibility.interface import described, meaning
from tests.compatibility.release import FEATURES, FIXTURES, lost

RELEASED = json.loads((FIXTURES / "interface.json").read_text())


@pytest.mark.parametrize("part", ["commands", "python"])
def test_every_call_that_worked_is_still_accepted(part):
    today = described()[part]
    faults = [f"{name} is gone" for name in RELEASED[part] if name not in today]
    for name in RELEASED[part].keys() & today.keys():
        old, new = RELEASED[part][name], today[name]
        for item, form in old.items():
            if new.get(item) not in (form, form.removeprefix("required ")):
                faults.append(f"{name}: {item} was a {form}, and is {new.get(item, 'gone')}")
        faults += [f"{name} needs {item}" for item in new.keys() - old.keys() if "required" in new[item]]
    assert faults == []


@pytest.mark.parametrize("part", ["calls", "enums"])
def test_the_services_keep_their_calls_and_codes(part):
    assert lost(RELEASED[part], described()[part]) == []


def test_the_bytes_of_every_field_mean_what_they_meant():
    for field, entry in RELEASED["wire"].items():
        data, meant = entry.split(" ", 1)
        kind = descriptor_pool.Default().FindMessageTypeByName(field.rpartition(".")[0])
        message = message_factory.GetMessageClass(kind).FromString(bytes.fromhex(data))
        assert (meaning(message), message.SerializeToString().hex()) == (meant, data), field


@pytest.mark.parametrize("estimator", [FedSC, SparseSubspaceClustering])
def test_a_program_from_the_manual_finds_the_fitted_attributes(estimator):
    table = read_table(FIXTURES / "north.csv", ReadOptions(truth="kind"))
    rows = prepare(table, FEATURES, Recipe(kind="none")).rows
    with using(Resources(threads=1, memory_bytes=2 << 30)):
        model = estimator(n_clusters=3, random_state=0).fit(rows)
    assert model.labels_.tolist() == model.labels_[:3].tolist() * 30
    assert (model.n_clusters_, len(set(model.labels_)), model.confidence_.shape) == (3, 3, (90,))
    assert {"evidence", "stability", "quality", "warnings", "affinity"} <= set(dir(model.diagnostics_))
    assert issubclass(InputError, ValueError)
