"""Who may call what. Every test talks to a real port."""

import time
from dataclasses import replace

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from fedsc.errors import InputError
from fedsc.v1 import admin_pb2, job_pb2, site_pb2
from fedsc.v1.site_pb2_grpc import SiteServiceStub
from fedsc.wire.channel import NAME_KEY
from fedsc.wire.credentials import Credential, new_key, signing_request
from fedsc_client.enrolment import join
from fedsc_client.link import Link
from fedsc_server.authority import Authority, TlsSettings
from tests.system.consortium import (
    Hub,
    Operator,
    header,
    in_thread,
    refusal,
    run_agent,
    save_rows,
    summary,
    until,
)


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub")) as hub:
        yield hub


def hello(route, claim="nobody"):
    with Link(route, claim) as link:
        return link.hello().site


def drain(stream):
    for _ in stream:
        pass


def authority(folder, hub, ago=0):
    folder.mkdir(exist_ok=True)
    return Authority(folder, TlsSettings(public=[hub.route.address]), lambda: time.time() - ago)


def test_health_and_reflection_answer(hub):
    with hub.route.open() as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        services = ProtoReflectionDescriptorDatabase(channel).get_services()
    assert answer.status == answer.SERVING
    assert {"fedsc.v1.SiteService", "fedsc.v1.AdminService"} <= set(services)


def test_plain_text_is_refused(hub):
    assert refusal(hello, replace(hub.route, credential=None))[0] == "UNAVAILABLE"


def test_no_certificate_is_refused(hub):
    anonymous = grpc.ssl_channel_credentials(hub.route.credential.ca.encode())
    with grpc.secure_channel(hub.route.target, anonymous, hub.route.options()) as channel:
        assert refusal(SiteServiceStub(channel).Hello, site_pb2.HelloRequest())[0] == "UNAVAILABLE"


def test_a_certificate_of_another_ca_is_refused(hub, tmp_path):
    real = hub.enrol("twin", tmp_path / "twin").credential
    forged = authority(tmp_path / "ca", hub).credential("site", "twin", real.identity, 3600)
    route = replace(hub.route, credential=forged.model_copy(update={"ca": real.ca}))
    assert refusal(hello, route)[0] == "UNAVAILABLE"


def test_an_expired_certificate_is_refused_and_the_agent_says_so(hub, tmp_path):
    real = hub.enrol("stale", tmp_path).credential
    old = authority(hub.state, hub, ago=100).credential("site", "stale", real.identity, 50)
    route = replace(hub.route, credential=old)
    assert refusal(hello, route)[0] == "UNAVAILABLE"
    with pytest.raises(InputError, match=r"expired on .* new invitation"):
        run_agent(route, "stale", tmp_path, tmp_path / "rows.npy")


def test_expiry_reaches_a_connection_that_is_already_open(tmp_path):
    with Hub(tmp_path / "hub") as hub, Link(hub.enrol("a", tmp_path / "a"), "a") as link:
        stream = link.watch([])
        next(stream)
        hub.ahead = 91 * 86400
        assert refusal(link.hello) == (
            "UNAUTHENTICATED",
            "The certificate of a has expired. Ask the operator for a new invitation.",
        )
        hub.create(sites=("a",))
        assert refusal(next, stream)[0] == "UNAUTHENTICATED"


def test_revocation_ends_open_streams_and_outlasts_a_new_invitation(hub, tmp_path):
    old = hub.enrol("leaver", tmp_path / "old")
    with Link(old, "") as link:
        stream = link.watch([])
        next(stream)
        hub.call("RevokeSite", admin_pb2.SiteRequest(name="leaver"))
        assert refusal(drain, stream)[0] == refusal(link.hello)[0] == "UNAUTHENTICATED"
    assert hello(hub.enrol("leaver", tmp_path / "new")) == "leaver"
    assert "revoked or replaced" in refusal(hello, old)[1]


def test_an_invitation_works_for_one_key(hub, tmp_path):
    invitation, key = hub.invite("guest"), new_key()
    for folder in ("first", "answer-lost"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "joining.key").write_text(key)
        assert join(invitation, tmp_path / folder, time.time()).name == "guest"
    assert join(invitation, tmp_path / "first", time.time()).key == key
    with pytest.raises(InputError, match="has been used"):
        join(invitation, tmp_path / "thief", time.time())


def test_an_invitation_expires_and_a_newer_one_voids_it(hub, tmp_path):
    first, second = hub.invite("slow"), hub.invite("slow")
    with pytest.raises(InputError, match="revoked or replaced"):
        join(first, tmp_path, time.time())
    with pytest.raises(InputError, match="invitation of slow expired"):
        join(second, tmp_path, time.time() + 7200)


def test_each_credential_opens_one_service_only(hub, tmp_path):
    site, invitation = hub.enrol("admin", tmp_path), hub.invite("invited")
    assert refusal(hello, invitation)[0] == refusal(hello, hub.route)[0] == "PERMISSION_DENIED"
    for route in (site, invitation):
        for method in admin_pb2.DESCRIPTOR.services_by_name["AdminService"].methods:
            request = getattr(admin_pb2, method.input_type.name)()
            assert refusal(Operator(route).call, method.name, request)[0] == "PERMISSION_DENIED"


def test_a_site_cannot_name_another_nor_enter_its_job(hub, tmp_path):
    route, job, data = hub.enrol("mallory", tmp_path), hub.create(sites=("alice",)), summary()
    with route.open() as channel:
        answer = SiteServiceStub(channel).Hello(site_pb2.HelloRequest(), metadata=[(NAME_KEY, b"alice")])
    assert answer.site == "mallory"
    with Link(route, "alice") as link:
        assert refusal(link.submit, header(job, data), data)[0] == "PERMISSION_DENIED"
        assert refusal(link.report, job.id, job_pb2.SITE_STATUS_ERROR)[0] == "PERMISSION_DENIED"
        assert refusal(next, link.watch([], job.spec.name))[0] == "NOT_FOUND"
        assert next(link.watch([])) is None
        assert "P-256" in refusal(link.renew, "not a request")[1]
    assert hub.notes(job) == {"alice": "never invited"}


def test_an_agent_renews_its_certificate_by_itself(tmp_path):
    with Hub(tmp_path / "hub", tls={"site_seconds": 1000}) as hub:
        hub.ahead = -600
        route = hub.enrol("clinic", tmp_path / "clinic")
        hub.ahead = 0
        job = hub.create(sites=("clinic", "absent"))
        agent = in_thread(
            run_agent, route, "clinic", tmp_path / "clinic", save_rows(tmp_path / "rows.npy", 0)
        )
        until(lambda: agent.done() or hub.show(job).n_summaries)
        fresh = Credential.load(tmp_path / "clinic" / "site.credential", "site")
        assert fresh.key != route.credential.key
        assert fresh.leaf.not_valid_after_utc > route.credential.leaf.not_valid_after_utc
        hub.call("CancelJob", admin_pb2.JobRequest(name=job.spec.name))
        assert "cancelled" in str(agent.exception(60))


def test_own_certificates_work_on_both_sides_and_never_make_an_admin(hub, tmp_path):
    institution = authority(tmp_path / "institution", hub)
    ca, pair = tmp_path / "institution" / "authority.pem", tmp_path / "institution" / "server.pem"
    with Hub(tmp_path / "hub", tls={"certificate": pair, "key": pair, "ca": ca, "site_ca": ca}) as own:
        assert "PRIVATE" not in own.invite("x").credential.ca
        assert hello(own.enrol("invited", tmp_path / "invited")) == "invited"

        lookalike = institution.credential("admin", "lab.example.org", own.route.credential.identity, 3600)
        route = replace(own.route, credential=lookalike)
        assert "not admitted" in refusal(hello, route)[1]
        own.call("AdmitSite", admin_pb2.SiteRequest(name="lab.example.org"))
        assert hello(route) == "lab.example.org"
        assert refusal(Operator(route).create, sites=("a",))[0] == "PERMISSION_DENIED"
        with Link(route, "") as link:
            assert refusal(link.renew, signing_request(new_key()))[0] == "FAILED_PRECONDITION"
        own.call("RevokeSite", admin_pb2.SiteRequest(name="lab.example.org"))
        assert refusal(hello, route)[0] == "UNAUTHENTICATED"


def test_the_server_certificate_rotates_with_no_restart(tmp_path, monkeypatch):
    monkeypatch.setattr("fedsc_server.coordinator._REFRESH_SECONDS", 0.05)
    with Hub(tmp_path) as hub:
        request = admin_pb2.ListJobsRequest()
        assert hub.call("ListJobs", request) == []
        # The renewed certificate starts in the future, which shows that it is the one being served.
        hub.ahead = 50 * 86400

        def rejected():
            try:
                return hub.call("ListJobs", request)
            except grpc.RpcError as error:
                return "not yet valid" in error.details()

        assert until(rejected)


def test_deleting_the_admin_credential_voids_its_copies(tmp_path):
    with Hub(tmp_path) as hub:
        old = hub.route.credential
    (tmp_path / "admin.credential").unlink()
    with Hub(tmp_path) as hub:
        assert "replaced" in refusal(Operator(replace(hub.route, credential=old)).create, sites=("a",))[1]
