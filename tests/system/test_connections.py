from benchmarks.speed.connections import measure


def test_many_sites_at_once_are_all_served_and_health_is_answered():
    figures = measure(100)
    assert figures["tcp_connections"] >= 100
    assert figures["summaries_stored"] == figures["sites_labelled"] == 100
    assert figures["health_checks"] > 0
    assert figures["health_failures"] == 0
