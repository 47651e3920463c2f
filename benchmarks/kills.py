"""Kills a three-site study at random moments, resumes it, and compares every result with an undisturbed run's.

python -m benchmarks.kills [--kills 50]
"""

import argparse
import random
import tempfile
from pathlib import Path

import omopstack
from tests.study.network import Network, results_in
from tests.study.test_resume import kill_and_resume


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    wanted, chance, kills, identical = parser.parse_args().kills, random.Random(1), 0, 0
    with tempfile.TemporaryDirectory() as name:
        network = Network.make(Path(name), jointOutcomes=[["common", "fair"]])
        omopstack.run(*network.files, network.folder / "clean")
        while kills < wanted:
            with tempfile.TemporaryDirectory() as out:
                if kill_and_resume(network, out, chance):
                    kills += 1
                    identical += results_in(out) == results_in(network.folder / "clean")
    print(f"{identical} of {kills} killed runs resumed to identical results.")


if __name__ == "__main__":
    main()
