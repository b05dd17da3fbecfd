"""The parts of the image that need no container engine."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import PurePosixPath

import pytest

from tests.deploy.machines import DEPLOY, ROOT

_JOBS_AFTER_WARMING = """
import gc

from numba.core.dispatcher import Dispatcher
from scipy.sparse import csr_array
from sklearn.datasets import load_digits

from deploy.warm import warm
from fedsc.federated.settings import METHODS
from fedsc.federated.settings import CentralSettings
from fedsc.federated.settings import LocalSettings
from fedsc.federated.simulation import simulate

def compiled():
    kernels = [found for found in gc.get_objects() if issubclass(type(found), Dispatcher)]
    return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.signatures}

warm()
before, rows = compiled(), load_digits().data
for method in METHODS:
    sites = {str(site): rows[site::6] for site in range(3)}
    local = LocalSettings(method=method, max_local_clusters=4)
    simulate(sites, local, CentralSettings(method=method, n_clusters=3))
sparse_sites = {name: csr_array(own, dtype="float32") for name, own in sites.items()}
simulate(sparse_sites, LocalSettings(recipe="counts"), CentralSettings(n_clusters=3))
assert before and compiled() == before, compiled() - before
"""


def test_no_method_needs_a_kernel_that_warming_left_out():
    done = subprocess.run(
        [sys.executable, "-c", _JOBS_AFTER_WARMING], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_commands_get_one_writable_copy_of_the_kernels(tmp_path):
    for folder in ("bin", "kernels", "tmp"):
        (tmp_path / folder).mkdir()
    (tmp_path / "kernels" / "built").touch()
    launcher = shutil.copy(DEPLOY / "with-kernels", tmp_path / "bin")

    def launch(script, **variables):
        environment = {"PATH": os.defpath, "TMPDIR": str(tmp_path / "tmp"), **variables}
        return subprocess.check_output([launcher, "sh", "-euc", script], env=environment, text=True).split()

    assert launch('touch "$NUMBA_CACHE_DIR/later"; echo $NUMBA_CPU_NAME') in (["x86-64-v3"], ["generic"])
    assert launch('ls "$NUMBA_CACHE_DIR"') == ["built", "later"]
    assert not (tmp_path / "kernels" / "later").exists()
    own = {"NUMBA_CACHE_DIR": "mine", "NUMBA_CPU_NAME": "znver4"}
    assert launch("echo $NUMBA_CACHE_DIR $NUMBA_CPU_NAME", **own) == list(own.values())


def test_the_image_does_not_run_as_root():
    assert re.findall(r"^USER (\d+)", (DEPLOY / "Dockerfile").read_text(), re.M)[-1] != "0"


PATTERNS = (ROOT / ".dockerignore").read_text().splitlines()


def in_context(path):
    """Docker's rule: the last pattern that matches the path, or a folder above it, decides."""
    included = True
    for line in PATTERNS:
        pattern = re.escape(line.removeprefix("!")).replace(r"\*\*/", "(.+/)?").replace(r"\*", "[^/]*")
        if re.fullmatch(f"{pattern}(/.*)?", path):
            included = line.startswith("!")
    return included


def in_legacy_context(path):
    """That builder enters an excluded folder only if an exception starts with its very name (moby#30018)."""
    folders = [folder.as_posix() for folder in PurePosixPath(path).parents[:-1]]
    return in_context(path) and all(
        in_context(folder) or any(line.startswith(f"!{folder}/") for line in PATTERNS) for folder in folders
    )


def test_the_build_context_holds_every_file_of_the_packages():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    files = [
        path.relative_to(ROOT).as_posix()
        for package in build["targets"]["wheel"]["packages"]
        for path in (ROOT / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    ]
    files += set(re.findall(r"deploy/[\w.-]+", (DEPLOY / "Dockerfile").read_text())) - {"deploy/Dockerfile"}
    assert [name for name in files if not in_legacy_context(name)] == []


@pytest.mark.parametrize(
    "path",
    [
        "north.invitation",
        "server/state/authority.pem",
        "deploy/admin.credential",
        "cli/rows.csv",
        ".env",
        "common/fedsc/io/rows.csv",
        "client/fedsc_client/site.credential",
    ],
)
def test_the_build_context_holds_no_key_and_no_rows(path):
    assert not in_context(path)
