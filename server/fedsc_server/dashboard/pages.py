"""The dashboard's pages. They run no script: a page that can change asks the browser to load it again."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from urllib.parse import unquote

from fedsc.errors import FedSCError
from fedsc.jobs.results import has_result, kind_of, standing, terms
from fedsc.jobs.spec import JobState
from fedsc.monitoring.http import Response
from fedsc.report.pages import render
from fedsc.v1.admin_pb2 import Job
from fedsc.wire.credentials import moment
from fedsc_server.limits import Refusal
from fedsc_server.overview import Overview

log = logging.getLogger(__name__)

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"


class Pages:
    def __init__(self, overview: Overview, draw: Callable[[Callable[[], str]], str]) -> None:
        """`draw` runs its argument away from this process."""
        self._overview = overview
        self._draw = draw
        self._drawing = threading.Lock()
        self._last_report = b"", ""

    def respond(self, path: str) -> Response:
        try:
            html = self._page([unquote(part) for part in path.partition("?")[0].split("/")[1:]])
        except Refusal as error:
            return Response(404, f"{error}\n".encode())
        except FedSCError as error:
            return Response(500, f"The page could not be made: {error}\n".encode())
        except Exception:
            log.exception("A page of the dashboard failed.")
            return Response(500, b"The page could not be made. The coordinator's log has the cause.\n")
        if html is None:
            return Response(404, b"There is no such page. Start from /.\n")
        return Response(200, html.encode(), "text/html; charset=utf-8", {"Content-Security-Policy": _POLICY})

    def _page(self, parts: list[str]) -> str | None:
        overview = self._overview
        match parts:
            case [""]:
                jobs = [overview.brief(job) for job in reversed(overview.store.jobs())]
                return _render("dashboard.html", jobs=jobs, sites=overview.sites())
            case ["jobs", name]:
                job = overview.job(name)
                return _render("progress.html", job=job, terms=terms(job))
            case ["jobs", name, "report"]:
                with self._drawing:
                    with overview.store.transaction():
                        job = overview.job(name)
                        result = overview.store.result(job.id)
                    key = job.SerializeToString(deterministic=True)
                    if key != self._last_report[0]:
                        self._last_report = key, self._draw(partial(_report_page, key, result))
                    return self._last_report[1]
        return None


def _report_page(job: bytes, result: bytes) -> str:
    message = Job.FromString(job)
    return kind_of(message).report_page(message, result)


def _render(template: str, **values: object) -> str:
    return render(
        template,
        moment=moment,
        state=JobState,
        standing=standing,
        has_result=has_result,
        kind_of=kind_of,
        **values,
    )
