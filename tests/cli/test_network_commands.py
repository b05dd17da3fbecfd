import os
import subprocess
import sys

import pytest

from fedsc_cli.main import main
from tests.system.consortium import free_port

ABSENT = f"--insecure --coordinator 127.0.0.1:{free_port()}"


def test_help_loads_no_numerical_library():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fedsc_cli", "--help"], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "coordinator" in run.stdout
    assert "typer" in loaded
    assert not loaded & {"numba", "sklearn", "torch", "matplotlib", "grpc"}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"job list {ABSENT}", "connection was refused"),
        (f"job wait j {ABSENT}", "connection was refused"),
        ("job list", "No admin credential"),
        ("job list --credential empty.csv", "not the admin credential"),
        ("job list --insecure --coordinator https://hub", "not HOST:PORT"),
        (f"job create j --clusters 0 --sites 2 {ABSENT}", "--clusters"),
        (f"job create j --clusters 2 --sites 0 {ABSENT}", "--sites"),
        (f"job create j --clusters 2 {ABSENT}", "Say who takes part"),
        (f"job create j --clusters 2 --sites 2 --min-sites 3 {ABSENT}", "--min-sites"),
        (f"job create j --clusters 2 --sites 2 --deadline nan {ABSENT}", "--deadline"),
        (f"job create j --clusters 2 --sites 2 --seed -1 {ABSENT}", "--seed"),
        (f"job create j --clusters 2 --sites 2 --method best {ABSENT}", "Choose one of"),
        (f"job create a/b --clusters 2 --sites 2 {ABSENT}", "cannot name a job"),
        ("site run --data empty.csv --out o", "has not joined"),
        ("site run --data empty.csv --out o --name a --coordinator 127.0.0.1:1", "holds no certificate"),
        (f"site run --data absent.csv --out o --name a {ABSENT}", "absent.csv"),
        (f"site run --data empty.csv --out o --name a {ABSENT}", "empty.csv"),
        (f"site run --data empty.csv --out o --name ../a {ABSENT}", "cannot name a site"),
        (f"site run --data a.csv --data b.csv --out o --name a {ABSENT}", "Two files"),
        ("site join empty.csv", "not an invitation"),
        ("coordinator --tls-cert a.pem", "go together"),
        ("coordinator --state empty.csv", "Cannot use"),
        ("backup b.zip", "holds no coordinator"),
        ("demo score empty.csv", "does not hold labels"),
    ],
)
def test_bad_input_exits_with_2_and_names_its_cause(line, words, tmp_path, monkeypatch, capsys):
    (tmp_path / "empty.csv").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {"XDG_STATE_HOME": str(tmp_path)})
    monkeypatch.setattr(sys, "argv", ["fedsc", *line.split()])
    # These belong to the process, which here is the test runner.
    monkeypatch.setattr("fedsc_cli.logs.start", lambda form: None)
    monkeypatch.setattr("signal.signal", lambda number, handler: None)
    with pytest.raises(SystemExit) as caught:
        main()
    assert caught.value.code == 2
    assert words in capsys.readouterr().err
