"""The operator's connection to the coordinator."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import grpc

from fedsc.errors import InputError
from fedsc.storage.folders import lasting_folder
from fedsc.v1.admin_pb2 import JobRequest
from fedsc.v1.admin_pb2_grpc import AdminServiceStub
from fedsc.wire.address import Address, Proxy
from fedsc.wire.channel import Route
from fedsc.wire.chunks import Assembly
from fedsc.wire.credentials import Credential
from fedsc.wire.diagnosis import explain

CALL_SECONDS = 60


def admin_route(coordinator: str | None, credential: Path | None, insecure: bool, proxy: str | None) -> Route:
    admin = None
    if not insecure:
        path = credential or lasting_folder() / "coordinator" / "admin.credential"
        if credential is None and not path.exists():
            raise InputError(
                "No admin credential. Pass --credential STATE/admin.credential, from the coordinator's "
                "state folder; or --insecure, if the coordinator runs with that flag."
            )
        admin = Credential.load(path, "admin")
        admin.check_dates(time.time())
        coordinator = coordinator or admin.coordinator
    if coordinator is None:
        raise InputError("--insecure needs --coordinator HOST:PORT.")
    address = Address.parse(coordinator, "--coordinator")
    return Route(address, admin, Proxy.towards(address, proxy))


@contextmanager
def calling(route: Route) -> Iterator[AdminServiceStub]:
    try:
        with route.open() as channel:
            yield AdminServiceStub(channel)
    except grpc.RpcError as error:
        raise explain(error, route) from None


def fetch_result(admin: AdminServiceStub, job: str) -> bytes:
    """The encoded result of a job that is done."""
    parts = admin.GetResult(JobRequest(name=job))
    assembly = Assembly(next(parts).header)
    for part in parts:
        assembly.add(part.chunk)
    return assembly.finish()
