import csv
import os
import re
import subprocess
import sys
from pathlib import Path

TUTORIAL = Path(__file__).resolve().parents[2] / "docs" / "tutorial.md"


def test_the_tutorials_commands_end_in_rightly_named_cells(tmp_path):
    script = "\n".join(re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(encoding="utf-8"), re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Wrote 119 features to genes.txt" in done.stdout
    assert done.stdout.count("--recipe counts") == 3

    def lines(name):
        return list(csv.DictReader((tmp_path / name).read_text().splitlines()))

    names = {line["label"]: line["name"] for line in lines("names.csv")}
    for name, kinds in {
        "result/north.labels.csv": ["T cell", "B cell", "monocyte"] * 80,
        "result/south.labels.csv": ["T cell", "NK cell", "monocyte"] * 70,
        "result/east.labels.csv": ["T cell", "B cell", "NK cell", "monocyte"] * 50,
        "next.labels.csv": ["NK cell", "T cell"] * 5,
    }.items():
        right = [names[line["label"]] == kind for line, kind in zip(lines(name), kinds, strict=True)]
        assert sum(right) >= 0.97 * len(kinds)
    assert len(lines("north.counts.csv")) >= 3
