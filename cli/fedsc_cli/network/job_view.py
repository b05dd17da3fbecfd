"""A job in words, and as JSON."""

from collections.abc import Sequence
from typing import Any

from fedsc.v1.admin_pb2 import Findings, Job
from fedsc.wire.credentials import moment
from fedsc.wire.jobs import JobState, status_word
from fedsc.wire.names import printable
from fedsc_cli.columns import columns

_RUNNERS_UP = 3


def headline(job: Job) -> str:
    counts = f"{job.n_summaries} of {job.spec.n_sites} sites in"
    return printable(f"Job {job.spec.name}: {JobState(job.state).word}, {counts}. {job.reason}").strip()


def description(job: Job) -> str:
    spec = job.spec
    terms = [
        f"method {spec.task.clustering.method}",
        f"clusters {spec.n_clusters or 'auto'}",
        f"data set {spec.task.dataset}",
        f"quorum {spec.min_sites}",
    ]
    if (clustering := spec.task.clustering).HasField("epsilon"):
        terms.append(f"epsilon {clustering.epsilon:g}, delta {clustering.delta:g}")
    if spec.HasField("deadline_seconds"):
        terms.append(f"deadline {moment(job.created + spec.deadline_seconds)}")
    if job.source:
        terms.append(f"from the summaries of {job.source}")
    if not job.summaries_kept:
        terms.append("summaries erased")
    lines = [headline(job), f"Created {moment(job.created)}; {', '.join(terms)}."]
    if job.sites:
        rows = (
            (site.name, "in" if site.uploaded else "missing", f"{site.summary_bytes:,}", site.note)
            for site in job.sites
        )
        lines += ["", columns(("SITE", "SUMMARY", "BYTES", "NOTE"), rows)]
    if job.HasField("findings"):
        lines += ["", *_findings(job.findings)]
    return "\n".join(lines)


def _findings(found: Findings) -> list[str]:
    evidence = {item.n_clusters: item.strength for item in found.evidence}
    own = f" (evidence {evidence.pop(found.n_clusters):.3g})" if found.n_clusters in evidence else ""
    others = [f"{count} (evidence {strength:.3g})" for count, strength in evidence.items()][:_RUNNERS_UP]
    return [
        f"Clusters:    {found.n_clusters}{own}, found in {found.seconds:.1f} s",
        *([f"Runners-up:  {', '.join(others)}"] if others else []),
        f"Quality:     {found.quality:.2f} (0 means no cluster structure, 1 a clear one)",
        "Stability:   " + "  ".join(f"{label}: {value:.2f}" for label, value in enumerate(found.stability)),
        *(f"Warning:     {printable(warning)}" for warning in found.warnings),
    ]


def listing(jobs: Sequence[Job]) -> str:
    rows = (
        (
            job.spec.name,
            JobState(job.state).word,
            f"{job.n_summaries}/{job.spec.n_sites}",
            moment(job.created),
        )
        for job in jobs
    )
    return columns(("JOB", "STATE", "SITES", "CREATED"), rows)


def outline(job: Job) -> dict[str, Any]:
    spec, noised = job.spec, job.spec.task.clustering.HasField("epsilon")
    return {
        "name": spec.name,
        "state": JobState(job.state).word,
        "reason": job.reason or None,
        "method": spec.task.clustering.method,
        "clusters": spec.n_clusters or "auto",
        "epsilon": spec.task.clustering.epsilon if noised else None,
        "delta": spec.task.clustering.delta if noised else None,
        "dataset": spec.task.dataset,
        "seed": spec.seed,
        "n_sites": spec.n_sites,
        "min_sites": spec.min_sites,
        "n_summaries": job.n_summaries,
        "summaries_kept": job.summaries_kept,
        "source": job.source or None,
        "created": job.created,
        "deadline": job.created + spec.deadline_seconds if spec.HasField("deadline_seconds") else None,
        "ended": job.ended if job.HasField("ended") else None,
    }


def record(job: Job) -> dict[str, Any]:
    found = job.findings
    sites = [
        {
            "name": site.name,
            "online": site.online,
            "uploaded": site.uploaded,
            "summary_bytes": site.summary_bytes,
            "status": status_word(site.status) if site.status else None,
            "note": site.note,
        }
        for site in job.sites
    ]
    result = {
        "n_clusters": found.n_clusters,
        "evidence": [{"n_clusters": item.n_clusters, "strength": item.strength} for item in found.evidence],
        "stability": list(found.stability),
        "quality": found.quality,
        "warnings": list(found.warnings),
        "seconds": found.seconds,
    }
    return outline(job) | {"sites": sites, "result": result if job.HasField("findings") else None}
