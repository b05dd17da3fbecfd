"""Stands in for a container or a host: runs its commands as processes, in a folder and on loopback."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.system.consortium import PATIENCE

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
BIN = Path(sys.executable).parent
_FOLDERS = re.compile(r"(?<![\w./*-])/(?:data|demo|results|(?:etc|run|srv|var/lib|var/cache)/fedsc)")
_ADDRESSES = re.compile(r"[\w.-]+:(7443|9464)\b")


def tool(name, *arguments, check=True, **keywords):
    if shutil.which(name) is None:
        pytest.skip(f"{name} is not on PATH; see docs/deploy.md")
    done = subprocess.run([name, *map(str, arguments)], capture_output=True, text=True, **keywords)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


class Machine:
    """`ports` gives the loopback port that takes the place of each port in the commands."""

    def __init__(self, root, ports, stack):
        self.root, self._ports, self._stack = root, ports, stack
        self.log = root.with_suffix(".log")
        root.mkdir(parents=True, exist_ok=True)

    def path(self, inside):
        return self.root / inside.lstrip("/")

    def mount(self, volume, inside):
        volume.mkdir(parents=True, exist_ok=True)
        self.path(inside).parent.mkdir(parents=True, exist_ok=True)
        if not self.path(inside).exists():
            self.path(inside).symlink_to(volume)

    def moved(self, text):
        text = _FOLDERS.sub(lambda found: f"{self.root}{found[0]}", text)
        return _ADDRESSES.sub(lambda found: f"127.0.0.1:{self._ports[int(found[1])]}", text)

    def start(self, command, variables=None):
        # Only the image has kernels of its own. Elsewhere the checkout's cache serves.
        if command[0] == "with-kernels" and not (BIN / command[0]).exists():
            command = command[1:]
        environment = {
            name: value
            for name, value in os.environ.items()
            if not (name.startswith("FEDSC_") or name.lower().endswith("_proxy"))
        }
        environment |= {name: self.moved(value) for name, value in (variables or {}).items()}
        environment["PATH"] = f"{BIN}{os.pathsep}{os.defpath}"
        with self.log.open("ab") as log:
            process = subprocess.Popen(
                list(map(self.moved, command)), env=environment, cwd=self.root, stdout=log, stderr=log
            )
        self._stack.callback(process.wait)
        self._stack.callback(process.terminate)
        return process

    def status(self, command, variables=None):
        return self.start(command, variables).wait(PATIENCE)

    def run(self, command, variables=None):
        assert self.status(command, variables) == 0, self.log.read_text()

    def says(self, words, process):
        assert process.poll() is None, self.log.read_text()
        return words in self.log.read_text()

    def strays(self):
        """Files outside the volumes, which a read-only container could not have written."""
        return [Path(folder, name) for folder, _, names in os.walk(self.root) for name in names]
