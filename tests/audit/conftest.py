import pytest

from audit import servers
from audit.auditor import Auditor


@pytest.fixture
def audit(tmp_path):
    return Auditor(tmp_path)


@pytest.fixture
def state(tmp_path):
    (tmp_path / "state").mkdir()
    return tmp_path / "state"


@pytest.fixture
def redis_url(tmp_path):
    with servers.redis_server(tmp_path) as url:
        yield url
