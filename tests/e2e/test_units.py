"""Sizes and durations, as people type them."""

import pytest

pytestmark = pytest.mark.one_runtime

GIB = 1 << 30


def test_sizes(daemon):
    name = daemon.new_project().project_name
    for text, size in [("1.5G", 3 * GIB // 2), ("4 GB", 4 * GIB), ("0.25 gib", GIB // 4),
                       ("512Mi", GIB // 2), ("4096", 4096), ("0.001K", 2)]:
        limits = daemon.cli.json("project", "set", name, "--stored", text)["limits"]
        assert limits["storedBytes"] == size, text
    for text in ["1,5G", "1.5", "1.G", "G", "1G512M", "-1G", "1e3M", "8388608T", "4 G B", "0x"]:
        refused = daemon.cli("project", "set", name, f"--stored={text}", status=2)
        assert "takes a size" in refused.stderr, text


def test_durations(daemon, api):
    for text, seconds in [("1h30m", 5400), ("1h 30m 15s", 5415), ("1.5h", 5400), ("90 min", 5400),
                          ("2d", 172_800)]:
        token = daemon.cli.json("token", "create", api.project_name, "--expires-in", text)
        assert token["expiresAt"] - token["createdAt"] == seconds * 1000, text
    for text in ["1h30", "30m1h", "1h1h", "1:30", "1,5h", "h", "106751991168d"]:
        refused = daemon.cli("token", "create", api.project_name, "--expires-in", text, status=2)
        assert "is not a duration" in refused.stderr, text


def test_a_sandbox_takes_a_fraction_of_a_gigabyte(cli, api):
    cli("create", "fraction", "--vcpus", "1", "--memory", "0.3G", "--timeout", "1h30m")
    record = api.sandbox("fraction").record
    assert (record["memory"], record["timeout"]) == (308, 5_400_000)
