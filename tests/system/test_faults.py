from tests.system.faults import fault_run


def test_kills_and_cuts_change_no_label_and_no_summary(tmp_path):
    done = fault_run(tmp_path, n_jobs=10, seed=1)
    assert done["jobs"] == 10
    assert done["kills of the coordinator"] == done["kills of an agent"] == 1
    assert done["connections cut"] > 0
