"""Finished rounds of every geometry and method, to be refined and mapped."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from fedsc.federated import steps
from fedsc.federated.changes import Refinement
from fedsc.federated.refinement import refine
from fedsc.federated.settings import CentralSettings, LocalSettings
from fedsc.wire.clustering import decode_assignment, decode_result, encode_assignment, encode_result
from tests.federated.made import by_site, clumps, flats


def _in_own_units(case):
    rng = np.random.default_rng(1)
    rows = case.rows * np.exp(rng.normal(size=(4, 30)))[case.sites] * np.logspace(-2, 3, 30)
    return replace(case, rows=np.where(rng.random(rows.shape) < 0.03, np.nan, rows))


#: Each has four classes.
CASES = {
    "directions": (clumps, {}),
    "offsets": (lambda: clumps(offset=1.0), {}),
    "lengths": (lambda: clumps(seed=1, features=6, spread=0.2), {}),
    "table": (clumps, {"recipe": "table"}),
    "site scales": (lambda: _in_own_units(clumps()), {"recipe": "table"}),
    "counts": (lambda: replace(clumps(), rows=np.maximum(clumps().rows - 3, 0)), {"recipe": "counts"}),
    "flats": (lambda: flats(sites=8, classes=4, span=(2, 3), rank=4, features=40), {}),
    "paper-ssc": (lambda: clumps(sites=8, spread=0.3), {"method": "paper-ssc", "max_local_clusters": 4}),
    "kfed": (clumps, {"method": "kfed", "max_local_clusters": 4}),
    "noised": (lambda: clumps(each=1000, spread=0.3), {"epsilon": 50}),
}


@dataclass(frozen=True)
class Round:
    rows: dict
    truth: np.ndarray
    local: dict
    settings: CentralSettings
    result: object

    @property
    def summaries(self):
        return {site: own.summary for site, own in self.local.items()}

    def refined(self, **asked):
        result = refine(self.result, self.summaries, Refinement(**asked), self.settings)
        return replace(self, result=decode_result(encode_result(result)))

    def assignment(self, site):
        return decode_assignment(encode_assignment(self.result.assignment_for(site)))

    def at(self, site):
        return steps.relabel(self.rows[site], self.local[site], self.assignment(site))

    def labels(self):
        return np.concatenate([self.at(site)[0].labels for site in self.rows])


def finished(case, count, **options):
    rows, settings = by_site(case), LocalSettings(**options)
    local = {site: steps.summarise(own, settings, steps.site_rng(0, site)) for site, own in rows.items()}
    central = CentralSettings(method=settings.method, n_clusters=count)
    result = steps.cluster({site: own.summary for site, own in local.items()}, central)
    return Round(rows, case.truth, local, central, result)


@cache
def round_of(name, count):
    make, options = CASES[name]
    return finished(make(), count, **options)
