"""What a person at the site does about a job: look at its upload, and decide."""

from contextlib import suppress

from fedsc.errors import InputError
from fedsc.jobs.spec import Clustering, Task
from fedsc_client.datasets import Datasets, Source
from fedsc_client.drafting import draft, inputs_of
from fedsc_client.policy import Policy
from fedsc_client.preview import Preview, preview_of
from fedsc_client.records import Records
from fedsc_client.requests import Request, Standing


def preview_request(records: Records, request: Request) -> Preview:
    """The summary that the agent saved for a clustering job."""
    task, source = request.task, Source.model_validate_json(request.source)
    assert isinstance(task.kind, Clustering)
    data = None
    with suppress(InputError):  # The preview then says that the rows are gone.
        data = Datasets({task.dataset: source.path}, source.options).prepared(task, source.person_column)
    state = records.state
    saved = (data and state.saved_as(request.key, data.digest)) or state.saved_as(request.key)
    if saved is None:
        raise InputError(f"The summary of job {request.name} is lost. Start the agent, which makes it again.")
    return preview_of(saved, task.kind.local_settings(), data, people=source.person_column is not None)


def preview_task(records: Records, policy: Policy, datasets: Datasets, task: Task) -> Preview:
    """Make and save the summary that a job on these terms will get. It spends nothing until it is sent."""
    policy.check_terms(task)
    data, settings = datasets.prepared(task, policy.person_column), policy.local_settings(task)
    inputs = inputs_of(task, data, settings, None)
    saved = records.state.saved_from(inputs) or draft(records.state, inputs, data, settings, None)
    policy.check_size(len(saved.summary))
    return preview_of(saved, settings, data, people=policy.person_column is not None)


def decide(records: Records, job: str, account: str, *, approved: bool) -> Request:
    request = records.requests.named(job)
    if request.standing == Standing.CLOSED:
        raise InputError(
            f"Job {job} takes no more uploads, and got none from this site. Nothing is left to do."
        )
    # Training can be stopped between rounds.
    if not approved and isinstance(request.task.kind, Clustering) and records.state.sent(request.job_id):
        raise InputError(f"The summary of job {job} has already left. Ask the operator to delete the job.")
    if approved and request.previewed not in ("", request.key):
        raise InputError(f"The upload of job {job} has changed since its preview. Preview it again.")
    standing = Standing.APPROVED if approved else Standing.REJECTED
    records.audit.append(standing.value, job=job, job_id=request.job_id, sha256=request.key, by=account)
    records.requests.decide(request, standing)
    return request
