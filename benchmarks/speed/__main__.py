"""Speed and peak memory, beside peers timed in the same run."""

import argparse

from benchmarks.speed import connections, peers, reading, scaling

PARTS = ("paper", "mnist", "rows", "features", "sites", "connections", "reading")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument(
        "folder", nargs="?", help="holds mnist.npz and coil100.npz; without it, they are left out"
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    given = parser.parse_args()
    steps = {
        "paper": lambda: peers.paper_method(given.folder),
        "mnist": lambda: given.folder and peers.all_of_mnist(given.folder),
        "rows": scaling.rows,
        "features": scaling.features,
        "sites": scaling.sites,
        "connections": lambda: print("\n", connections.measure()),
        "reading": reading.main,
    }
    for part in given.parts:
        steps[part]()


if __name__ == "__main__":
    main()
