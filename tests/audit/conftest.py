import pytest

from audit.auditor import Auditor


@pytest.fixture
def audit(tmp_path):
    return Auditor(tmp_path)
