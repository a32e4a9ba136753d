"""A project's images and its build cache are shared by all hosts."""

from harness.builds import build

DOCKERFILE = "FROM default\nCOPY large .\nRUN cat /proc/sys/kernel/random/uuid | tee id"
FILES = {"large": bytes(range(256)) * 20_000}


def test_a_build_is_passed_on_by_a_host_without_room_and_its_steps_serve_every_host(cluster):
    first, second = cluster.add_host(), cluster.add_host()
    built = build(cluster.api(first), DOCKERFILE, FILES)
    assert build(cluster.api(second), DOCKERFILE, FILES).cached == [2, 3]

    first.cli("node", "drain")
    passed_on = build(cluster.api(first), DOCKERFILE + "\nRUN wc -c < large", FILES)
    assert (passed_on.cached, passed_on.output) == ([2, 3], "5120000\n")
    sandbox = cluster.api(second).create(image="built")
    assert (cluster.host_of(sandbox), sandbox.sh("cat id")) == (second, built.output)
