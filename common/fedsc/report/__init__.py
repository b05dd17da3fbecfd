"""What a job leaves behind for people: a site's outputs, the operator's report, and the export."""

from fedsc.report.counts import write_site_counts
from fedsc.report.export import export_result
from fedsc.report.job_page import job_report
from fedsc.report.outputs import write_site_outputs
from fedsc.report.record import JobRecord, SiteRecord

__all__ = [
    "JobRecord",
    "SiteRecord",
    "export_result",
    "job_report",
    "write_site_counts",
    "write_site_outputs",
]
