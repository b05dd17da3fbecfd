import io
import shutil
import subprocess
import tarfile

import pytest
from typer.testing import CliRunner

from fedsc_cli.main import app
from tests.compatibility.release import COMMIT, FIXTURES, PACKAGES


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A copy of what 0.1 stored, as the working directory."""
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def command():
    """Runs one of today's commands in this process, and gives its output."""

    def run(*arguments):
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    return run


@pytest.fixture(scope="session")
def release(request):
    """The source of 0.1. It lies in pytest's cache, where its compiled kernels last from run to run."""
    if shutil.which("git") is None:
        pytest.skip("git is not on PATH")
    git = ["git", "-C", request.config.rootpath, "archive", COMMIT, *PACKAGES]
    archive = subprocess.run(git, capture_output=True)
    if archive.returncode:
        pytest.skip(f"the git history does not reach release 0.1, {COMMIT}")
    folder = request.config.cache.mkdir(f"release-{COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as source:
        source.extractall(folder, filter="data")
    return folder
