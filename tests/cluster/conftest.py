import pytest

from cluster.hosts import Cluster


@pytest.fixture
def cluster():
    """An empty database and bucket, with no host yet."""
    with Cluster() as made:
        yield made
        for host in made.hosts:
            print(host.log())  # shown only if the test failed
