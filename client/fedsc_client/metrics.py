"""The agent's Prometheus metrics. They count events and bytes, and never rows."""

from prometheus_client import CollectorRegistry, Counter, Gauge


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.connected = Gauge("fedsc_site_connected", "1 while the coordinator answers.", registry=registry)
        self.retries = Counter("fedsc_site_retries", "Times the agent had to reconnect.", registry=registry)
        self.sent = Counter("fedsc_site_sent_bytes", "Bytes of summaries sent.", registry=registry)
        self.jobs = Counter("fedsc_site_jobs", "Jobs, by how they went here.", ["outcome"], registry=registry)
        self.expires = Gauge(
            "fedsc_site_certificate_expiry_seconds", "When the certificate expires.", registry=registry
        )
