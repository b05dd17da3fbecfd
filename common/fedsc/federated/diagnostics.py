"""One verdict on a result, with its reasons: for the operator, and for the sites."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from fedsc.arrays import Floats, Ints
from fedsc.federated.doubts import Case, confined, doubts
from fedsc.federated.grouping import Grouping
from fedsc.federated.model import coordinates
from fedsc.federated.stability import resampled
from fedsc.federated.uploads import Uploads
from fedsc.federated.values import Diagnostics, GlobalModel, Trust, Verdict
from fedsc.subspace.blocks import between

_RUNNERS_UP = 4
_LEFT_OUT = ", and had no say in the clusters"
_CHECK = "Check the order and the units of its columns, unless it holds classes of its own."
_THIS_SITE = f"This site does not fit the others, so its labels may mean little. {_CHECK}"
_ANOTHER_SITE = "Another site does not fit the rest. The operator has been told which."


@dataclass(frozen=True, eq=False, kw_only=True)
class Judgement:
    diagnostics: Diagnostics
    retention: Floats
    #: What the sites are told, and what is told instead to each site that does not fit the others.
    trust: Trust
    misfits: dict[str, Trust]


def diagnose(
    uploads: Uploads, grouping: Grouping, model: GlobalModel, counts: Ints, asked: int | None, rng: Generator
) -> Judgement:
    used = grouping.nodes >= 0
    sites = np.zeros(len(grouping.labels), int)
    sites[grouping.nodes[used]] = uploads.sites[used]
    stability, fitting = resampled(grouping, sites, rng), counts.copy()
    fitting[[site for site in grouping.misfits if site not in sites]] = 0
    case = Case(
        uploads=uploads,
        grouping=grouping,
        sites=sites,
        counts=fitting,
        means=coordinates(model, model.centres),
        retention=stability.retention,
        asked=asked,
    )
    found = list(doubts(case))
    trust = Trust(max((level for level, _ in found), default=Verdict.SOUND), tuple(text for _, text in found))
    misfits = [uploads.names[site] for site in grouping.misfits]
    named = [
        f"Site {uploads.names[site]} does not fit the others{_LEFT_OUT * (site not in sites)}. {_CHECK}"
        for site in grouping.misfits
    ]
    doubted = max(trust.verdict, Verdict.DOUBTFUL)

    strengths = grouping.evidence.clip(min=0) / max(grouping.evidence.clip(min=0).sum(), 1e-12)
    best = np.argsort(-grouping.evidence, kind="stable")[: _RUNNERS_UP + 1]
    edges = between(grouping.graph, grouping.labels)
    diagnostics = Diagnostics(
        evidence=tuple((int(place) + 1, float(strengths[place])) for place in best),
        stability=stability.jaccard,
        quality=grouping.quality,
        warnings=(*named, *trust.warnings),
        affinity=(edges / np.maximum(edges.sum(axis=1, keepdims=True), 1e-12)).astype(np.float32),
        verdict=doubted if misfits else trust.verdict,
        choices=grouping.choices,
        confined=tuple(np.flatnonzero(confined(fitting)).tolist()),
    )
    return Judgement(
        diagnostics=diagnostics,
        retention=stability.retention.astype(np.float32),
        trust=Trust(doubted, (_ANOTHER_SITE, *trust.warnings)) if misfits else trust,
        misfits=dict.fromkeys(misfits, Trust(doubted, (_THIS_SITE, *trust.warnings))),
    )
