import pytest

from tests.system.consortium import Hub, Processes, save_rows

# The signal comes while the stream is being opened, and the channel then never finishes closing.
STUCK_AGENT = """
import signal, threading
from fedsc_cli.main import main
from fedsc_client.link import Link

Link.watch = lambda *_: signal.raise_signal(signal.{name})
Link.__exit__ = lambda *_: threading.Event().wait()
main()
"""


@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 0), ("SIGINT", 130)])
def test_an_agent_stops_even_if_its_connection_never_closes(tmp_path, name, status):
    rows = save_rows(tmp_path / "rows.npy", 0)
    with Hub(tmp_path / "hub") as hub, Processes(tmp_path) as fedsc:
        hub.enrol("a", tmp_path / "a")
        arguments = ["site", "run", "--state", tmp_path / "a", "--data", rows, "--out", tmp_path / "out"]
        fedsc.start("agent", *arguments, program=("-c", STUCK_AGENT.format(name=name)))
        assert "Waiting for jobs" in fedsc.finish("agent", status=status)
