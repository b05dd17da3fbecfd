import shutil

from tests.deploy.machines import DEPLOY, ROOT, tool


def test_a_checkout_with_autocrlf_keeps_its_scripts_runnable(tmp_path):
    shutil.copy(ROOT / ".gitattributes", tmp_path)
    script = shutil.copy(DEPLOY / "bundle", tmp_path / "bundle")
    git = ("git", "-C", tmp_path, "-c", "core.autocrlf=true")
    tool(*git, "init")
    tool(*git, "add", ".")
    script.unlink()
    tool(*git, "checkout-index", "bundle")
    assert script.read_bytes() == (DEPLOY / "bundle").read_bytes()
    assert b"\r" not in script.read_bytes()
