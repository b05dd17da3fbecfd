"""Speed and peak memory, beside peers timed in the same run."""

import argparse

from benchmarks.speed import cohort, connections, peers, profile, reading, scaling, waiting

PARTS = {
    "paper": peers.paper_method,
    "mnist": lambda folder: folder and peers.all_of_mnist(folder),
    "cohort": lambda folder: folder and cohort.beside_pooling(folder),
    "rare": lambda _: cohort.rare_classes(),
    "rows": lambda _: scaling.rows(),
    "features": lambda _: scaling.features(),
    "sites": lambda _: scaling.sites(),
    "connections": lambda _: print("\n", connections.measure()),
    "profile": lambda _: profile.main(),
    "reading": lambda _: reading.main(),
    "waiting": lambda folder: folder and waiting.main(folder),
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument(
        "folder",
        nargs="?",
        help="holds mnist.npz, coil100.npz and pancreas.npz; without it, they are left out",
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    given = parser.parse_args()
    for part in given.parts:
        PARTS[part](given.folder)


if __name__ == "__main__":
    main()
