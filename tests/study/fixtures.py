import pytest

import omopstack
from tests.study.network import Network


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """Three sites and a finished run in `out`. Tests only read it."""
    network = Network.make(
        tmp_path_factory.mktemp("finished"), jointOutcomes=[["common", "fair"]], labelBudgets=[100, 400, 1100]
    )
    omopstack.run(*network.files, network.folder / "out")
    return network
