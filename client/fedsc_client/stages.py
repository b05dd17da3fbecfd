"""Where a job stands at this site while the agent runs. Values in, the next value out."""

from dataclasses import dataclass
from enum import Enum, auto


class Stage(Enum):
    #: Not taken on, or over. The agent keeps nothing about it.
    NONE = auto()
    #: The site has its data set, and the policy lets the file be read.
    TAKEN = auto()
    #: Its sites disagree on the features, and this one is not with the most.
    DISPUTED = auto()
    #: The rows stay in memory, since each round needs them.
    IN_ROUNDS = auto()
    #: It waits for a person, and is still heard of.
    AWAITING = auto()
    #: It went wrong here. It is tried again when it ends, or when files, policy or decisions change.
    STUCK = auto()
    #: What went wrong may pass by itself, so it is tried again in a while.
    LATER = auto()
    #: Its labels are written, for a file that may yet get the rest of its rows.
    FOLLOWED = auto()


class Event(Enum):
    TAKEN_ON = auto()
    #: Files, policy or decisions have changed.
    CHANGED = auto()
    RECONNECTED = auto()
    #: The job has ended at the coordinator.
    ENDED = auto()
    #: The while is over.
    DUE = auto()


@dataclass(frozen=True)
class Local:
    name: str
    stage: Stage = Stage.NONE
    #: When the stage began, and how files, policy and decisions stood before it.
    since: float = 0.0
    stamp: object = None


_MOVES: dict[tuple[Stage, Event], Stage] = {
    (Stage.NONE, Event.TAKEN_ON): Stage.TAKEN,
    (Stage.AWAITING, Event.CHANGED): Stage.TAKEN,
    (Stage.STUCK, Event.CHANGED): Stage.NONE,
    (Stage.STUCK, Event.ENDED): Stage.NONE,
    (Stage.FOLLOWED, Event.CHANGED): Stage.NONE,
    (Stage.LATER, Event.DUE): Stage.TAKEN,
    # The job may have been deleted meanwhile. If not, its next notice says that it is in rounds.
    (Stage.IN_ROUNDS, Event.RECONNECTED): Stage.TAKEN,
}


def move(job: Local, news: Event | Stage, now: float, stamp: object = None) -> Local:
    """`news` is an event, or the stage at which the work on a notice left off."""
    stage = news if isinstance(news, Stage) else _MOVES.get((job.stage, news), job.stage)
    return job if stage == job.stage else Local(job.name, stage, now, stamp)
