"""The coordinator's Prometheus metrics. No label holds a name."""

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from fedsc.jobs.spec import JobState
from fedsc_server.presence import Presence
from fedsc_server.store import Store


class Metrics:
    def __init__(self, store: Store, presence: Presence) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.calls = Counter("fedsc_calls", "Calls that have ended.", ["method", "code"], registry=registry)
        self.received = Counter("fedsc_summary_bytes", "Bytes of summaries stored.", registry=registry)
        self.sent = Counter("fedsc_assignment_bytes", "Bytes of assignments sent.", registry=registry)
        Gauge("fedsc_sites_online", "Sites with an open stream.", registry=registry).set_function(
            presence.__len__
        )
        jobs = Gauge("fedsc_jobs", "Jobs in the store.", ["state"], registry=registry)

        def count(state: JobState) -> None:
            jobs.labels(state.word).set_function(lambda: sum(job.state == state for job in store.jobs()))

        for state in JobState:
            count(state)
