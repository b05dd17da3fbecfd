"""Jobs and sites as the operator sees them: who is in, who is missing, and why."""

from collections.abc import Callable
from dataclasses import dataclass

from fedsc.v1 import admin_pb2 as pb
from fedsc.v1 import job_pb2
from fedsc.wire.credentials import moment
from fedsc_server.presence import Presence
from fedsc_server.rules import TROUBLES, leading_features
from fedsc_server.store import Job, Part, Round, Site, Store

_NOT_IN = {
    "unknown": "never invited",
    "invited": "invited, but it has not joined",
    "invitation expired": "its invitation expired unused",
    "revoked": "revoked",
}


@dataclass(frozen=True)
class Overview:
    store: Store
    presence: Presence
    secure: bool
    clock: Callable[[], float]

    def brief(self, job: Job) -> pb.Job:
        """Without its sites, its findings and its task's bulk."""
        message = pb.Job(
            id=job.id,
            spec=job.spec.to_message(),
            state=job.state.message,
            reason=job.reason,
            bad_input=job.bad_input,
            created=job.created,
            ended=job.ended,
            n_summaries=leading_features(self.store.parts(job.id))[1],
            summaries_kept=job.summaries_kept,
            source=job.source,
        )
        message.spec.task.ClearField("features")
        if job.features is not None:
            message.features.CopyFrom(job_pb2.Features(count=job.features.size, digest=job.features.digest))
        if (progress := self.store.progress(job.id)) is not None:
            message.progress.MergeFromString(progress)
            message.progress.SetInParent()
        return message

    def job(self, name: str) -> pb.Job:
        with self.store.transaction():
            job = self.store.job_named(name)
            message = self.brief(job)
            message.spec.task.features.extend(job.spec.task.features)
            if findings := self.store.findings(job.id):
                message.findings.ParseFromString(findings)
            parts = {part.site: part for part in self.store.parts(job.id)}
            present = self.store.round(job.id)
            known = {site.name: site for site in self.sites()}
        leading, _ = leading_features(list(parts.values()))
        # An open job that names no sites may get any of them.
        likely = (
            [] if job.state.ended else [name for name, site in known.items() if site.standing != "revoked"]
        )
        for site in sorted({*parts, *(job.spec.sites or likely)}):
            part = parts.get(site, Part(site))
            counts = bool(part.sha256) and part.features == leading
            stranger = pb.Site(standing="unknown" if self.secure else "unauthenticated")
            message.sites.add(
                name=site,
                online=site in self.presence,
                uploaded=counts,
                summary_bytes=part.size,
                status=job_pb2.SiteStatus.ValueType(part.status),
                note=_note(job, part, counts, present, known.get(site, stranger)),
                update_bytes=part.update_bytes,
                missed_rounds=part.missed,
            )
        return message

    def sites(self) -> list[pb.Site]:
        if self.secure:
            return [self.site(site) for site in self.store.sites()]
        return [self.site(Site(name)) for name in sorted(self.presence.last_seen.copy())]

    def site(self, site: Site) -> pb.Site:
        return pb.Site(
            name=site.name,
            standing=self._standing(site),
            online=site.name in self.presence and not site.revoked,
            last_seen=self.presence.last_seen.get(site.name),
            expires=site.expires,
        )

    def _standing(self, site: Site) -> str:
        if not self.secure:
            return "unauthenticated"
        if site.revoked:
            return "revoked"
        if site.admitted or site.enrolment:
            return "admitted" if site.admitted else "enrolled"
        return "invited" if self.clock() < (site.expires or 0) else "invitation expired"


def _note(job: Job, part: Part, counts: bool, present: Round | None, site: pb.Site) -> str:
    if part.status == job_pb2.SITE_STATUS_LABELLED:
        return job.kind.delivered[not counts]
    if part.status in TROUBLES:
        return TROUBLES[part.status]
    if part.sha256 and present is not None:
        busy = "working on this round" if part.site in present.awaited else "waiting for its next round"
        return busy if site.online else "offline"
    if part.sha256:
        return "uploaded" if counts else "uploaded, but its features differ from those of other sites"
    if site.standing in _NOT_IN:
        return _NOT_IN[site.standing]
    if site.online:
        return "summarising its rows" if part.status == job_pb2.SITE_STATUS_SUMMARISING else "has not started"
    return f"offline since {moment(site.last_seen)}" if site.last_seen else "offline; not seen since start-up"
