"""Release 0.1 and today's code in one consortium, over mutual TLS, upgraded one part at a time."""

import importlib.util
from contextlib import nullcontext

from tests.compatibility.release import TRAINING, agreement, column, released
from tests.system.consortium import TRAINING_POLICY, Processes, until

SITES = ("north", "south")


def test_agents_and_coordinators_of_both_releases_work_together(stored, release, command):
    (stored / "policy.toml").write_text(TRAINING_POLICY)
    with Processes(stored) as fedsc:

        def version(old):
            return released(fedsc, release) if old else nullcontext()

        def start_agent(site, old):
            own = ("--state", f"state/{site}", "--data", f"{site}.csv", "--out", f"out/{site}", "--no-report")
            with version(old):
                fedsc.start(
                    site, "site", "run", *own, "--seed", 1, "--truth", "kind", "--policy", "policy.toml"
                )

        def operate(old, *arguments):
            with version(old):
                (fedsc.run if old else command)(*arguments, "--credential", admin)

        def outputs(old_operator, job, suffix):
            operate(old_operator, "job", "wait", job)
            paths = {site: stored / "out" / site / f"{job}.{suffix}" for site in SITES}
            until(lambda: all(path.exists() for path in paths.values()), f"the outputs of {job}")
            return paths

        def run_jobs(name, *terms, old_operator):
            sites = ("--site", "north", "--site", "south", "--deadline", 120)
            operate(old_operator, "job", "create", name, "--clusters", 3, *terms, *sites)
            assert agreement(outputs(old_operator, name, "labels.csv")) > 0.95
            if importlib.util.find_spec("torch"):
                operate(old_operator, "job", "train", f"{name}-net", *TRAINING, *sites)
                for model in outputs(old_operator, f"{name}-net", "safetensors").values():
                    command("predict", model, "east.csv", "--out", "classes.csv")
                    assert agreement({"east": stored / "classes.csv"}) > 0.95
                    assert set(column(stored / "classes.csv", "label")) == {"a", "b", "c"}

        admin = stored / "old-hub" / "admin.credential"
        with version(old=True):
            fedsc.start("which", program=("-c", "import fedsc_server; print(fedsc_server.__file__)"))
            assert fedsc.finish("which").startswith(str(release))
            port = fedsc.coordinator(state=admin.parent).route.address.port
        for site, old in (("north", True), ("south", False)):
            operate(False, "site", "invite", site)
            with version(old):
                fedsc.run("site", "join", f"{site}.invitation", "--state", f"state/{site}")
            start_agent(site, old)
        run_jobs("before", old_operator=False)

        # The operator upgrades through a backup, which holds the CA's key. The sites notice nothing.
        with version(old=True):
            fedsc.run("backup", "keys.zip", "--state", admin.parent)
        fedsc.kill("hub")
        admin = stored / "new-hub" / "admin.credential"
        command("restore", "keys.zip", "--state", admin.parent)
        fedsc.coordinator(state=admin.parent, port=port)
        run_jobs("after", "--features", "features.txt", old_operator=True)

        # An agent of 0.1 knows nothing of splits, merges or names, and still gets its labels.
        (stored / "names.csv").write_text("0,first\n")
        operate(
            False, "job", "recluster", "after", "--as", "merged", "--merge", "0,1", "--names", "names.csv"
        )
        for site, path in outputs(False, "merged", "labels.csv").items():
            before = column(path.with_name("after.labels.csv"), "label")
            assert column(path, "label") == [label.replace("1", "0") for label in before]
            assert ("first" in path.read_text()) == (site == "south")

        # The last site upgrades, and keeps its key and its summaries.
        fedsc.kill("north")
        start_agent("north", old=False)
        operate(False, "job", "create", "last", "--clusters", 3, "--site", "north", "--site", "south")
        assert agreement(outputs(False, "last", "labels.csv")) > 0.95
        assert fedsc.log("north").count("Summarising") == 2
        assert not any("Traceback" in fedsc.log(name) for name in ("hub", *SITES))
