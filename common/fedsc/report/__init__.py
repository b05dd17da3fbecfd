"""Pages and figures: a site's report, the operator's report, and the export that goes with it."""

from fedsc.report.export import export_result
from fedsc.report.job_page import job_report
from fedsc.report.record import JobRecord, SiteRecord

__all__ = ["JobRecord", "SiteRecord", "export_result", "job_report"]
