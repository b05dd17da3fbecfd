from contextlib import ExitStack

import pytest

from tests.deploy.machines import Machine
from tests.system.consortium import free_port


@pytest.fixture
def machine(tmp_path):
    """Makes machines that share the coordinator's port, and ends their processes after the test."""
    grpc_port = free_port()
    with ExitStack() as stack:
        yield lambda name: Machine(tmp_path / name, {7443: grpc_port, 9464: free_port()}, stack)
