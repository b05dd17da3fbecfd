import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.deploy.machines import DEPLOY, ROOT

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
REQUIRED = [Requirement(line) for line in SETTINGS["project"]["dependencies"]]
EXTRAS = SETTINGS["project"]["optional-dependencies"]
PACKAGES = [ROOT / package for package in SETTINGS["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]
LOCK = (DEPLOY / "requirements.lock").read_text()
# The extras need not be installed, and `google` is a namespace that many distributions share.
PROVIDERS = packages_distributions() | {
    "distributed": ["dask"],
    "google": ["protobuf"],
    "spams": ["spams-bin"],
}


def imported(folders):
    modules = set()
    for path in (path for folder in folders for path in folder.rglob("*.py")):
        text = path.read_text()
        modules.update(re.findall(r'import_module\("([\w.]+)"', text))
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    ours = {package.name for package in PACKAGES} | {"benchmarks", "deploy", "tests"}
    foreign = {module.partition(".")[0] for module in modules} - ours - sys.stdlib_module_names
    return {canonicalize_name(PROVIDERS.get(module, [module])[0]) for module in foreign}


def declared(*extras):
    optional = [Requirement(line) for extra in extras for line in EXTRAS[extra]]
    return {canonicalize_name(requirement.name) for requirement in REQUIRED + optional}


def test_the_packages_import_exactly_what_is_declared():
    assert imported(PACKAGES) == declared("dask", "fcs", "fedcg")


def test_the_tests_import_only_what_is_declared():
    assert imported([ROOT / "tests", DEPLOY]) - declared(*EXTRAS) == set()


def pinned_for(platform, machine):
    there = {"sys_platform": platform, "platform_machine": machine}
    pins = map(Requirement, re.findall(r"^(\w.*) \\$", LOCK, re.M))
    return {
        pin.name: Version(str(pin.specifier).removeprefix("=="))
        for pin in pins
        if pin.marker is None or pin.marker.evaluate(there)
    }


@pytest.mark.parametrize(
    "target", [("linux", "x86_64"), ("darwin", "arm64"), ("darwin", "x86_64"), ("win32", "AMD64")]
)
def test_the_lock_meets_every_requirement(target):
    pinned = pinned_for(*target)
    for requirement in REQUIRED:
        version = pinned.get(canonicalize_name(requirement.name))
        assert version and version in requirement.specifier, f"{requirement}: run make lock"


def test_the_lock_gives_intel_macs_releases_that_have_wheels_for_them():
    pinned = pinned_for("darwin", "x86_64")
    for name, first_without in {"cryptography": "49", "llvmlite": "0.46", "numba": "0.63"}.items():
        assert pinned[name] < Version(first_without)


def test_the_lock_has_a_hash_for_every_package_and_names_no_index():
    entries = re.findall(r"^[^#\s].*", LOCK.replace("\\\n", ""), re.M)
    assert len(entries) > len(REQUIRED)
    for entry in entries:
        assert re.fullmatch(r"[\w.-]+==[^/]+--hash=sha256:[0-9a-f]{64}", entry), entry
    assert "://" not in LOCK
