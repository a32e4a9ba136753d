"""Network policies, with the daemon in a namespace that leads only to the test's own servers."""

import json
import os
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness import NO_TAKEOVER, ApiError, Daemon, tar_gz, wait_until
from harness.small_internet import (
    AAAA, CLOSED, HOST_PRIVATE, HOST_PUBLIC, LONG_TEXT, ONE, OPENED, OPENED_RANGE, PTR, PUBLIC,
    ROUTER, SPECIAL, THREE, TWO, TXT, A, SmallInternet, dns_message, record,
)
from harness.usage import report

pytestmark = pytest.mark.local_backends

ALLOW_ALL, DENY_ALL = {"mode": "allow-all"}, {"mode": "deny-all"}
GATEWAY, GUEST, UPLINK_ROUTER = "192.0.0.1", "192.0.0.2", "192.0.0.130"
MIB = 1 << 20


@pytest.fixture(scope="module")
def internet(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("a network for sandboxes needs root")
    with SmallInternet(tmp_path_factory.mktemp("files")) as made:
        yield made


@pytest.fixture(scope="module")
def online(runtime, internet):
    flags = ["--resolver", internet.resolver, "--open-range", OPENED_RANGE]
    for address in CLOSED:
        flags += ["--close-range", address]
    with Daemon(runtime, flags=flags, prefix=internet.host.prefix, network=True,
                by_socket=True) as daemon:
        yield daemon


@pytest.fixture
def create(online, internet):
    """Makes a sandbox with a policy."""
    made = []
    start = online.log_path.stat().st_size
    internet.queries.clear()

    def make(policy=None, **fields):
        made.append(online.api.create(networkPolicy=policy, **{"persistent": False, **fields}))
        return made[-1]

    yield make
    print(online.log(since=start))
    for sandbox in made:
        sandbox.delete()


def set_policy(sandbox, policy):
    return sandbox.client.post(f"{sandbox.session_path}/network-policy", policy)["session"]


def reached(sandbox, *targets):
    """Those that answered, each with the address at which it did."""
    script = 'for t; do if at=$(wget -qO- "http://$t/"); then echo "$t $at"; fi; done'
    result = sandbox.run("sh", "-c", script, "sh", *targets)
    assert result.exit_code == 0
    return dict(line.split() for line in result.stdout.splitlines())


def asked(internet):
    return {name for name, _, _ in internet.queries}


def ask_gateway(sandbox, message):
    """Sends any DNS message, by TCP. The empty one after it makes the resolver hang up."""
    sandbox.write("query", len(message).to_bytes(2, "big") + message + b"\0\0")
    sandbox.sh(f"nc {GATEWAY} 53 <query >reply")
    return sandbox.read("reply")[2:]


def helpers(daemon):
    return {pid: words.split()[0] for pid, words in daemon.descendants().items()
            if words.startswith(("slirp4netns", "firsthand-resolver"))}


def test_a_sandbox_reaches_the_internet_by_default(create):
    sandbox = create()
    assert reached(sandbox, THREE, "one.test", "alias.test", "missing.test") == {
        THREE: THREE, "one.test": ONE, "alias.test": TWO,
    }
    assert TWO in sandbox.sh(f"nslookup -type=a two.test {ROUTER}")  # plain UDP


def test_deny_all_lets_out_neither_packets_nor_names(create, internet):
    sandbox = create(DENY_ALL)
    assert reached(sandbox, ONE, OPENED, "one.test") == {}
    sandbox.run("nslookup", "-type=a", "-timeout=1", "-retry=1", "two.test", ROUTER)
    assert asked(internet) == set()
    assert sandbox.stop()["session"]["networkTransfer"] == {"ingress": 0, "egress": 0}


def test_denied_cidrs_win_over_allowed_ones_and_over_domains(create):
    sandbox = create({"subnets": {"allow": ["11.0.1.0/24"], "deny": [f"{TWO}/32"]}})
    assert set(reached(sandbox, *PUBLIC, "one.test")) == {ONE}
    set_policy(sandbox, {"allow": ["*"], "subnets": {"deny": ["11.0.1.0/24"]}})
    assert set(reached(sandbox, "one.test", "www.two.test", ONE, TWO)) == {"www.two.test"}


def test_only_listed_domains_are_resolved_and_reached(create, internet):
    sandbox = create({"allow": ["ONE.test", "*.two.test"]})
    assert reached(sandbox, *PUBLIC) == {}
    allowed = {"one.test": ONE, "www.two.test": THREE, "deep.www.two.test": THREE}
    refused = ["two.test", "nottwo.test", "secret.one.test", "alias.test", TWO]
    assert reached(sandbox, *allowed, *refused) == allowed
    assert asked(internet) == set(allowed)


def test_a_name_does_not_vouch_for_an_address_that_the_guest_chose(create, internet):
    sandbox = create({"allow": ["one.test"]})
    forged = [record("one.test", A, socket.inet_aton(TWO))]
    reply = ask_gateway(sandbox, dns_message("one.test", A, forged))
    assert reply.endswith(socket.inet_aton(ONE)) and socket.inet_aton(TWO) not in reply
    assert [query[2:] for _, _, query in internet.queries] == [dns_message("one.test", A)[2:]]
    assert ask_gateway(sandbox, dns_message("one.test", A, forged, flags=0x8180)) == b""

    assert sandbox.run("wget", "-qO-", "--header", "Host: one.test", f"http://{TWO}/").exit_code
    assert reached(sandbox, "one.test") == {"one.test": ONE}
    sandbox.sh(f"echo {TWO} one.test >>/etc/hosts", sudo=True)
    assert reached(sandbox, "one.test") == {}


@pytest.mark.one_runtime
def test_what_one_sandbox_resolved_stays_closed_to_another(create):
    first, second = create({"allow": ["one.test"]}), create({"allow": ["one.test"]})
    assert set(reached(first, "one.test", ONE)) == {"one.test", ONE}
    assert reached(second, ONE) == {}


def test_no_policy_reaches_the_host_or_special_ranges(create, internet):
    guarded = [HOST_PUBLIC, HOST_PRIVATE, *SPECIAL, *CLOSED]
    assert all(internet.host_reaches(address) for address in guarded)
    sandbox = create()
    targets = [*guarded, GATEWAY, UPLINK_ROUTER, "127.0.0.1", ONE, OPENED]
    assert set(reached(sandbox, *targets)) == {ONE, OPENED}
    set_policy(sandbox, {"subnets": {"allow": targets}})
    assert set(reached(sandbox, *targets)) == {ONE, OPENED}


def test_an_allowed_name_does_not_open_a_private_address(create, internet):
    names = ["private.test", "host.test", "mixed.test", "opened.test"]
    sandbox = create({"allow": names})
    assert reached(sandbox, *names, *SPECIAL[:2], HOST_PUBLIC) == {
        "mixed.test": ONE, "opened.test": OPENED,
    }
    assert asked(internet) == set(names)
    assert socket.inet_aton(SPECIAL[0]) not in ask_gateway(sandbox, dns_message("private.test", A))


@pytest.mark.one_runtime
def test_an_address_is_closed_once_the_host_takes_it(create, internet):
    sandbox = create()
    assert reached(sandbox, "www.two.test")
    internet.host.ip(f"address add {THREE} dev lo")
    try:
        assert internet.host_reaches(THREE)
        wait_until(lambda: not reached(sandbox, THREE), "the new address to be closed")
    finally:
        internet.host.ip(f"address del {THREE} dev lo")
    wait_until(lambda: reached(sandbox, THREE), "the address to be open again")


def test_neither_the_daemon_nor_another_sandbox_can_be_reached(create, online):
    server, client = create(), create()
    server.sh("echo 'served' >index.html; httpd -p 8080")
    assert reached(server, f"{GUEST}:8080")
    port = urlsplit(online.url).port
    places = [GUEST, GATEWAY, UPLINK_ROUTER, HOST_PUBLIC, "127.0.0.1"]
    targets = [f"{place}:{rest}" for place in places for rest in (8080, f"{port}/health?")]
    assert reached(client, *targets) == {}


def test_there_is_no_ipv6_and_no_reverse_lookup(create, internet):
    sandbox = create()
    for name, kind in [("one.test", AAAA), ("9.9.9.10.in-addr.arpa", PTR)]:
        assert ask_gateway(sandbox, dns_message(name, kind)) == dns_message(name, kind, [], 0x8180)
    assert asked(internet) == set()
    assert "default" not in sandbox.run("ip", "-6", "route").stdout


@pytest.mark.one_runtime
def test_long_records_of_other_types_arrive_whole(create):
    reply = ask_gateway(create({"allow": ["one.test"]}), dns_message("one.test", TXT))
    assert all(text.encode() in reply for text in LONG_TEXT)


def test_a_policy_changes_while_the_sandbox_runs(create):
    sandbox = create(DENY_ALL)
    for policy, expected in [
        ({"allow": ["two.test"]}, {"two.test", TWO}),
        (ALLOW_ALL, {"two.test", ONE, TWO}),
        ({"allow": ["www.two.test"]}, set()),
        ({"subnets": {"allow": [ONE]}}, {ONE}),
        (DENY_ALL, set()),
    ]:
        shown = set_policy(sandbox, policy)["networkPolicy"]
        assert shown["mode"] == policy.get("mode", "custom")
        assert set(reached(sandbox, "two.test", ONE, TWO)) == expected


def test_a_change_cuts_the_open_connections_that_it_forbids_and_no_others(create, internet):
    sandbox = create()
    streams = {}
    with internet.outside.call(socket.create_server, ("", 7)) as listener:
        listener.settimeout(120)
        for name in ("one.test", "two.test"):
            sandbox.start("nc", name, "7", "-e", "tee", name)
            streams[name] = listener.accept()[0]
    with streams["one.test"] as kept, streams["two.test"] as cut:
        def echo(stream, text):
            stream.settimeout(120)
            stream.sendall(text)
            try:
                return stream.recv(100)
            except ConnectionResetError:
                return b""

        assert echo(kept, b"before") == echo(cut, b"before") == b"before"
        set_policy(sandbox, {"allow": ["one.test"]})
        assert echo(cut, b"after") == b""
        assert echo(kept, b"after") == b"after"
    assert sandbox.read("two.test") == b"before"


@pytest.mark.one_runtime
def test_a_policy_holds_after_a_resume_and_in_a_fork(create):
    sandbox = create({"allow": ["one.test"]}, persistent=True)
    sandbox.stop()
    fork = sandbox.fork()
    try:
        for one in (fork, sandbox.resume()):
            assert set(reached(one, "one.test", "two.test", TWO)) == {"one.test"}
    finally:
        fork.delete()


def test_the_host_counts_the_bytes_that_pass(create, internet):
    Path(internet.files, "large").write_bytes(b"x" * 3 * MIB)
    sandbox = create(tags={"test": "traffic"})
    sandbox.sh(f"wget -q http://{ONE}/large; head -c {MIB} large >part")
    assert sandbox.sh(f"wget -qO- --post-file part http://{ONE}/") == str(MIB)
    sandbox.sh("httpd -p 8080; wget -qO /dev/null http://127.0.0.1:8080/large")
    transfer = sandbox.stop()["session"]["networkTransfer"]
    assert 3 * MIB < transfer["ingress"] < 4 * MIB
    assert MIB < transfer["egress"] < 2 * MIB
    totals = sandbox.refresh().record
    assert totals["totalIngressBytes"] == transfer["ingress"]
    assert totals["totalEgressBytes"] == transfer["egress"]
    [metered] = [row for row in report(sandbox.client, tag="test") if row["tag"] == "traffic"]
    assert [metered["ingressBytes"], metered["egressBytes"]] == list(transfer.values())


def test_helpers_start_on_demand_without_privileges_and_end_with_the_sandbox(create, online):
    sandbox = create()
    sandbox.sh("true")
    assert helpers(online) == {}
    assert reached(sandbox, "one.test")
    running = helpers(online)
    assert sorted(running.values()) == ["firsthand-resolver", "slirp4netns"]
    for pid in running:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        status = {line.split(":")[0]: line.split()[1:] for line in lines}
        assert "0" not in status["Uid"] + status["Gid"] + status["Groups"]
        assert (status["Seccomp"], status["NoNewPrivs"]) == (["2"], ["1"])
        assert Path(f"/proc/{pid}/cgroup").read_text() != Path("/proc/self/cgroup").read_text()
    sandbox.stop()
    assert helpers(online) == {}


@pytest.mark.one_runtime
def test_the_hosts_resolver_is_the_default_and_helpers_die_with_the_daemon(
        new_daemon, internet, tmp_path):
    (tmp_path / "resolv.conf").write_text(f"nameserver {ROUTER}\n")
    own_resolver = ["unshare", "--mount", "sh", "-ec",
                    'mount --bind "$0" /etc/resolv.conf; exec "$@"', str(tmp_path / "resolv.conf")]
    daemon = new_daemon(flags=NO_TAKEOVER, prefix=internet.host.prefix + own_resolver,
                        network=True, by_socket=True)
    assert set(reached(daemon.api.create(), "one.test", OPENED)) == {"one.test"}
    running = helpers(daemon)
    assert len(running) == 2
    daemon.kill()
    wait_until(lambda: not any(Path(f"/proc/{pid}").exists() for pid in running), "helpers to end")
    daemon.start()


@pytest.mark.one_runtime
def test_without_a_network_only_deny_all_is_accepted(api):
    sandbox = api.create()
    links = sandbox.sh("cat /proc/net/dev").split()
    assert "lo:" in links and "eth0:" not in links
    assert set_policy(sandbox, DENY_ALL)["networkPolicy"] == DENY_ALL
    for policy in (ALLOW_ALL, {"allow": ["one.test"]}):
        with pytest.raises(ApiError, match="^400 .*network"):
            api.create(networkPolicy=policy)
        with pytest.raises(ApiError, match="^400 .*network"):
            set_policy(sandbox, policy)


PUBLISH = """
git init -q -b main git/app; cd git/app
git config user.name Test; git config user.email test@one.test
echo first >version; git add version; git commit -qm First; git tag v1
echo second >version; git commit -qam Second; cd ../..

mkdir -p deb/DEBIAN deb/usr/share apt; echo from apt >deb/usr/share/greeting
printf '%s: %s\\n' Package greeting Version 1 Architecture all Maintainer Test Description test \\
    | tee deb/DEBIAN/control >apt/Packages
dpkg-deb --build deb apt/greeting.deb
printf 'Filename: greeting.deb\\nSize: %s\\nSHA256: %.64s\\n' "$(stat -c %s apt/greeting.deb)" \\
    "$(sha256sum apt/greeting.deb)" >>apt/Packages
"""


@pytest.mark.one_runtime
def test_sources_and_packages_are_fetched_through_the_sandboxs_own_policy(create, online, internet):
    subprocess.run(["sh", "-ec", PUBLISH], cwd=internet.files, check=True, umask=0o022)
    Path(internet.files, "greeting.tgz").write_bytes(tar_gz({
        "package/package.json": '{"name": "greeting", "version": "1.0.0"}',
        "package/index.js": "console.log('from npm')",
    }))
    image, policy = online.debian(), {"allow": ["one.test"]}
    git = {"type": "git", "url": "http://one.test/git/app"}
    tarball = {"type": "tarball", "url": "http://one.test/greeting.tgz"}

    for choice, version in [({"depth": 1}, "second\n"), ({"revision": "v1"}, "first\n")]:
        cloned = create(policy, image=image, source={**git, **choice})
        assert cloned.sh("cat app/version") == version
    for source in (git, tarball):
        with pytest.raises(ApiError, match="^400 "):
            create({"allow": ["two.test"]}, image=image, source=source)

    sandbox = create(policy, image=image, source=tarball)
    assert sandbox.sh("cat $(find . -name index.js)") == "console.log('from npm')"
    assert sandbox.sh("""
        mkdir /tmp/app; cd /tmp/app
        npm install --silent --no-audit --no-update-notifier http://one.test/greeting.tgz
        node node_modules/greeting
    """) == "from npm\n"
    assert sandbox.sh("""
        rm -rf /etc/apt/sources.list.d/*
        echo 'deb [trusted=yes] http://one.test/apt ./' >/etc/apt/sources.list
        { apt-get update; apt-get install -y greeting; } >&2
        cat /usr/share/greeting
    """, sudo=True) == "from apt\n"


SUBMODULES = """
export GIT_AUTHOR_NAME=Test GIT_COMMITTER_NAME=Test EMAIL=test@one.test
make() { git init -q -b main git/$1; echo $1 >git/$1/name; git -C git/$1 add name; }
link() {
    git -C git/$1 config -f .gitmodules submodule.lib.path lib
    git -C git/$1 config -f .gitmodules submodule.lib.url $3
    git -C git/$1 update-index --add --cacheinfo 160000,$(git -C git/$2 rev-parse HEAD),lib
    git -C git/$1 add .gitmodules; git -C git/$1 commit -qm First
}
make private-lib; git -C git/private-lib commit -qm First
make private-app; link private-app private-lib ../private-lib
make private-lure; link private-lure private-lib http://two.test/git/private-lib
"""


@pytest.mark.one_runtime
def test_submodules_are_fetched_on_request_and_no_other_server_gets_the_password(
        create, online, internet):
    subprocess.run(["sh", "-ec", SUBMODULES], cwd=internet.files, check=True, umask=0o022)
    image = online.debian()
    git = {"type": "git", "url": "http://one.test/git/private-app", "username": "a",
           "password": "b"}
    assert create(image=image, source=git).sh("ls private-app/lib") == ""
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True,
                                     cwd=f"{internet.files}/git/private-app").strip()
    for choice in ({"depth": 1}, {"revision": "main"}, {"revision": commit}):
        cloned = create(image=image, source={**git, **choice, "submodules": True})
        assert cloned.sh("cat private-app/lib/name") == "private-lib\n"
    with pytest.raises(ApiError, match="^400 .*source_failed"):
        create(image=image, source={**git, "url": "http://one.test/git/private-lure",
                                    "submodules": True})
    assert {login for host, login in internet.logins if host == "two.test"} == {None}


def test_a_source_takes_the_same_archives_as_an_upload(create, internet):
    subprocess.run("truncate -s 3M holes; echo end >>holes; tar -cS --zstd -f holes.tzst holes",
                   shell=True, cwd=internet.files, check=True)
    sandbox = create(source={"type": "tarball", "url": "http://one.test/holes.tzst"})
    assert sandbox.sh("ls -A; tail -c 4 holes") == "holes\nend\n"


def test_ping_gets_a_reply_or_doctor_says_why_not(create, online, internet):
    def allow(groups):
        internet.host.call(Path("/proc/sys/net/ipv4/ping_group_range").write_text, groups)
        done = subprocess.run([*internet.host.prefix, online.cli.program, "doctor", "--json",
                               "--runtime", online.runtime], stdout=subprocess.PIPE, check=True)
        return next(row for row in json.loads(done.stdout)["checks"] if row["name"] == "ping")

    assert "ping_group_range" in online.log()
    closed = allow("1 0")
    assert closed["status"] == "warning" and "ping_group_range='0 2147483647'" in closed["detail"]
    assert create(ALLOW_ALL).run("ping", "-c", "1", "-W", "1", ONE, sudo=True).exit_code == 1
    assert allow("0 2147483647")["status"] == "ok"
    create(ALLOW_ALL).sh(f"ping -c 1 -W 60 {ONE}", sudo=True)
    assert create(ALLOW_ALL).run("ping", "-c", "1", "-W", "1", HOST_PUBLIC, sudo=True).exit_code
