"""The flags that ask for differential privacy."""

from typing import Annotated, Any

import typer

from fedsc.errors import InputError
from fedsc.federated.settings import DEFAULT_DELTA

Epsilon = Annotated[
    float | None,
    typer.Option(metavar="E", help="Make each upload differentially private. Less is more private."),
]
Delta = Annotated[
    float | None, typer.Option(metavar="D", help=f"With --epsilon. Default: {DEFAULT_DELTA:g}.")
]


def noise_terms(epsilon: float | None, delta: float | None) -> dict[str, Any]:
    if epsilon is None and delta is not None:
        raise InputError("--delta goes with --epsilon. Add that, or leave it out.")
    return {"epsilon": epsilon, "delta": DEFAULT_DELTA if delta is None else delta}
