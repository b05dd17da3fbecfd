"""One map for all sites, which tells none of them another's places."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from fedsc.federated import joint_map, steps
from fedsc.federated.joint_map import place_rows
from fedsc.wire.clustering import encode_assignment
from tests.federated.made import clumps, digits
from tests.federated.rounds import CASES, finished, round_of


def places_at(done, site):
    labelling, model = done.at(site)
    return place_rows(
        done.rows[site], labelling.labels, model, done.assignment(site).landmarks(done.summaries[site])
    )


def agreement(done, places):
    """How often a row has the class of the other sites' rows around it."""
    others = KNeighborsClassifier().fit(np.concatenate(places[1:]), done.truth[len(places[0]) :])
    return others.score(places[0], done.truth[: len(places[0])])


@pytest.mark.parametrize("has_map", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_a_class_lies_in_one_place_at_all_sites(name, has_map):
    done = round_of(name, 4).refined() if has_map else round_of(name, 4)
    places = [places_at(done, site) for site in done.rows]
    assert all(
        ((own >= 0) & (own <= 1)).all() and len(np.unique(own, axis=0)) > 0.9 * len(own) for own in places
    )
    assert agreement(done, places) > 0.95


def test_the_map_shows_classes_that_the_labels_do_not():
    done = finished(digits(), 2).refined()
    assert agreement(done, [places_at(done, site) for site in done.rows]) > 0.8


def test_a_site_is_sent_the_centres_and_its_own_places_and_no_other():
    plain = round_of("directions", 4)
    result = plain.refined().result
    sent = encode_assignment(result.assignment_for("0"))
    own = result.map.places["0"]
    assert own.tobytes() in sent
    assert not any(place.tobytes() in sent for site in "123" for place in result.map.places[site])
    assert len(sent) - len(encode_assignment(plain.result.assignment_for("0"))) < 8 * (len(own) + 4) + 30


def test_a_site_that_uploaded_nothing_is_placed_by_the_centres():
    done = round_of("directions", 4).refined()
    assignment, rows = done.assignment("late"), done.rows["0"]
    labelling, model = steps.relabel(rows, None, assignment)
    places = place_rows(rows, labelling.labels, model, assignment.landmarks(None))
    assert agreement(done, [places, *(places_at(done, site) for site in "123")]) > 0.95


def test_a_refined_job_keeps_its_map():
    done = round_of("directions", 3).refined()
    split = done.refined(splits=((0, 2),), merges=((1, 2),))
    assert all((split.result.map.places[site] == own).all() for site, own in done.result.map.places.items())
    assert agreement(split, [places_at(split, site) for site in split.rows]) > 0.95


def test_local_clusters_beyond_those_laid_out_are_placed_among_them(monkeypatch):
    monkeypatch.setattr(joint_map, "MOST_NODES", 30)
    done = round_of("directions", 4).refined()
    assert sum(map(len, done.result.labels.values())) > 50
    assert agreement(done, [places_at(done, site) for site in done.rows]) > 0.95


@pytest.mark.parametrize("each", [5, 12])
def test_the_smallest_jobs_have_a_map(each):
    done = finished(clumps(sites=1, each=each, classes=1), 1).refined()
    for shown in (done, replace(done, result=replace(done.result, map=None))):
        assert np.isfinite(places_at(shown, "0")).all()
