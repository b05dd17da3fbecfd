"""A toy kind of job, whole in this file: sites give their number of rows, and all get the total.

With `again`, they are asked once more in a round, as a kind that first exchanges keys would ask.
"""

from fedsc.errors import InputError
from fedsc.jobs import register_kind
from fedsc.jobs.kind import Checkpoint, Cost, Finished, Kind
from fedsc_client.runners import RUNNERS
from fedsc_client.runners.runner import Runner


class Headcount(Kind, frozen=True):
    name = "headcount"

    again: bool = False
    after: str | None = None

    @property
    def rounds(self):
        return int(self.again)

    @property
    def follows(self):
        return self.after

    def cost(self):
        return Cost(per_job=True)

    def check_upload(self, task, n_features, round, data):
        if not data.isdigit():
            raise InputError("A headcount is a number.")
        return 0

    def step(self, given):
        total = b"%d" % sum(int(count) for _, count in given.uploads)
        if self.again and given.saved is None:
            return Checkpoint(data=total, progress=b"", download=total, round=1, sites=tuple(given.sites))
        return Finished(total)

    def downloads(self, stored):
        return lambda site: site.encode() + b" of " + stored

    def terms(self, spec):
        return ["rows counted"]

    def report_page(self, job, result):
        return f"<p>{int(result)}</p>"

    def export(self, folder, job, result):
        (path := folder / "report.html").write_text(self.report_page(job, result))
        return [path]


class HeadcountRunner(Runner):
    def contribute(self, link, job, task):
        data = self.prepared(job, task)
        if job.update.HasField("round"):
            return self.send_update(link, job, task, b"%d" % (int(job.assignment) * data.table.n_rows))
        return self.send_summary(link, job, task, b"%d" % data.table.n_rows, data.features)

    def conclude(self, job, task):
        (self.out / f"{job.name}.txt").write_bytes(job.assignment)

    @staticmethod
    def preview(records, request, folder):
        return "The number of rows."


def register():
    register_kind(Headcount)
    RUNNERS[Headcount.name] = HeadcountRunner
