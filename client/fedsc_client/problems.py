"""Why a site cannot do a job: a fixed code for the coordinator, and words that stay at the site."""

from fedsc.errors import InputError
from fedsc.v1.job_pb2 import SiteStatus


class JobProblem(InputError):
    def __init__(self, status: SiteStatus.ValueType, text: str) -> None:
        super().__init__(text)
        self.status = status
