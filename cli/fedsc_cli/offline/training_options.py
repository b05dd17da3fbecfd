"""The flags of training, the same for `fedsc train` and `fedsc job train`."""

import re
from typing import get_args

from fedsc.errors import InputError
from fedsc.fedcg.spec import Method, Start, TrainingSpec
from fedsc.words import quoted
from fedsc_cli.offline.options import Command, Flags, as_flags

_ABOUT = {
    "method": (str, "NAME", f"One of {', '.join(get_args(Method))}"),
    "start": (str, "|".join(get_args(Start)), "The first teacher"),
    "rounds": (int, "N", "Rounds of training"),
    "sites_per_round": (int, "N", "Sites drawn for each round"),
    "local_steps": (int, "N", "The most batches at a site in a round"),
    "batch_size": (int, "N", "Rows in a batch"),
    "learning_rate": (float, "RATE", "The sites' first step size"),
    "width": (int, "N", "Units in each dense layer"),
    "teacher_period": (int, "N", "Rounds between new teachers"),
    "holdout": (float, "SHARE", "The share of each site's rows kept for scoring"),
    "seed": (int, "N", "For the first weights, the draw of sites, and any simulated sites"),
}
_TRAINING: Flags = {
    field: (
        f"--{field.replace('_', '-')}",
        kind,
        metavar,
        f"{text} (default: {TrainingSpec.model_fields[field].default}).",
    )
    for field, (kind, metavar, text) in _ABOUT.items()
}


def with_training_flags(command: Command) -> Command:
    """Replace the parameter `training` by the flags. It gets the fields of `TrainingSpec` that were given."""
    return as_flags(command, "training", _TRAINING, "Training", dict)


def parse_image_shape(text: str) -> tuple[int, ...] | None:
    if not re.fullmatch(r"none|[0-9]{1,9}([x,][0-9]{1,9}){1,2}", text):
        raise InputError(f"--image-shape takes a form such as 28x28 or 32x32x3, or none; not {quoted(text)}.")
    return None if text == "none" else tuple(map(int, re.split("[x,]", text)))
