import pytest

from tests.cohorts.clinic import clinic
from tests.databases.sites import ENGINES, opened, spec_of


@pytest.fixture(scope="module", params=ENGINES)
def db(request, tmp_path_factory):
    with opened(spec_of(request, request.param, clinic()), tmp_path_factory.mktemp("clinic")) as database:
        yield database
