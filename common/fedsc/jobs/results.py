"""From what the coordinator says of a job to its words, its report and its export."""

from pathlib import Path

from pydantic import ValidationError

from fedsc.errors import InputError
from fedsc.io import Recipe
from fedsc.jobs.spec import Clustering, JobSpec, JobState, Task
from fedsc.report import JobRecord, SiteRecord, export_result, job_report
from fedsc.v1.admin_pb2 import Job
from fedsc.wire.clustering import decode_result
from fedsc.wire.credentials import moment
from fedsc.words import counted


def has_result(job: Job) -> bool:
    """A training job has one from its first checkpoint on."""
    return job.state == JobState.DONE.message or job.HasField("progress")


def standing(job: Job) -> tuple[str, float]:
    """How far the job has come, in words and as a share."""
    sites = f"{job.n_summaries} of {job.spec.n_sites} sites in"
    if not job.HasField("progress"):
        return sites, min(job.n_summaries / job.spec.n_sites, 1)
    done, rounds = job.progress.rounds_done, Task.from_message(job.spec.task).training_spec().rounds
    return f"{sites}, {done} of {counted(rounds, 'round')}", done / rounds


def terms(job: Job) -> list[str]:
    spec = JobSpec.from_message(job.spec)
    kind = spec.task.kind
    found = [f"method {kind.method}"]
    if isinstance(kind, Clustering):
        found.append(f"clusters {spec.n_clusters or 'auto'}")
        if kind.epsilon is not None:
            found.append(f"epsilon {kind.epsilon:g}, delta {kind.delta:g}")
    else:
        found.append(f"round deadline {spec.round_seconds:g} s")
    found += [f"data set {spec.task.dataset}", f"quorum {spec.min_sites}"]
    if spec.deadline_seconds is not None:
        found.append(f"deadline {moment(job.created + spec.deadline_seconds)}")
    if job.source:
        found.append(f"from the summaries of {job.source}")
    if not job.summaries_kept:
        found.append("summaries erased")
    return found


def warnings(job: Job) -> tuple[str, ...]:
    """What only the network can know: who was missing."""
    found = [f"{site.name} took no part: {site.note}." for site in job.sites if not site.uploaded]
    if not found and job.n_summaries < job.spec.n_sites:
        found.append(f"Only {job.n_summaries} of {job.spec.n_sites} sites took part.")
    found += [
        f"{site.name} missed {counted(site.missed_rounds, 'round')} that drew it: {site.note}."
        for site in job.sites
        if site.missed_rounds
    ]
    if job.state != JobState.DONE.message:
        found.append(
            f"The job is {JobState(job.state).word}: this is its last checkpoint. {job.reason}".strip()
        )
    return tuple(found)


def job_record(job: Job, result: bytes) -> JobRecord:
    """Of a clustering job."""
    spec = JobSpec.from_message(job.spec)
    assert isinstance(spec.task.kind, Clustering)
    try:
        recipe = Recipe.model_validate_json(spec.task.recipe_json)
    except ValidationError:
        raise InputError("This release does not know the job's recipe. Upgrade fedsc.") from None
    return JobRecord(
        name=spec.name,
        result=decode_result(result),
        local=spec.task.kind.local_settings(),
        central=spec.central_settings(),
        recipe=recipe,
        features=spec.task.features if spec.task.features and recipe.kind != "images" else None,
        feature_digest=job.features.digest or None,
        sites={site.name: SiteRecord(bytes_up=site.summary_bytes) for site in job.sites},
        central_seconds=job.findings.seconds,
        warnings=warnings(job),
    )


def report_page(job: Job, result: bytes) -> str:
    if not job.spec.task.HasField("training"):
        return job_report(job_record(job, result))
    from fedsc.fedcg.state import decode_checkpoint
    from fedsc.report import training as report

    return report.report_page(decode_checkpoint(result), job.spec.name, warnings(job))


def export(folder: Path, job: Job, result: bytes) -> list[Path]:
    if not job.spec.task.HasField("training"):
        return export_result(folder, job_record(job, result))
    from fedsc.fedcg.state import decode_checkpoint
    from fedsc.report.training import write_outputs

    return write_outputs(decode_checkpoint(result), folder, job.spec.name, warnings(job))
