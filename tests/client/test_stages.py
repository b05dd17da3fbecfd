import pytest

from fedsc_client.stages import Event, Local, Stage, move


@pytest.mark.parametrize(
    ("stage", "event", "after"),
    [
        (Stage.NONE, Event.TAKEN_ON, Stage.TAKEN),
        (Stage.AWAITING, Event.TAKEN_ON, Stage.AWAITING),
        (Stage.AWAITING, Event.CHANGED, Stage.TAKEN),
        (Stage.STUCK, Event.CHANGED, Stage.NONE),
        (Stage.STUCK, Event.RECONNECTED, Stage.STUCK),
        (Stage.DISPUTED, Event.RECONNECTED, Stage.DISPUTED),
        (Stage.IN_ROUNDS, Event.CHANGED, Stage.IN_ROUNDS),
        (Stage.IN_ROUNDS, Event.RECONNECTED, Stage.TAKEN),
    ],
)
def test_events(stage, event, after):
    assert move(Local("job", stage), event, 1).stage == after


def test_a_stage_that_goes_on_keeps_its_start_and_its_stamp():
    first = move(Local("job", Stage.TAKEN), Stage.AWAITING, 1, "before")
    assert move(first, Stage.AWAITING, 2, "after") == Local("job", Stage.AWAITING, 1, "before")
