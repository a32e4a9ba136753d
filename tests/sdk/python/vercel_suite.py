"""Drives Vercel's Python SDK through its public methods.

TEST_SDK_MODULE names its asynchronous module or its synchronous one. The two mirror each other, so
each test is written once, and `done`, `entered` and `listed` take the results of either.
"""

import contextlib
import importlib
import inspect
import io
import os
import re
import secrets
import subprocess
from datetime import timedelta

import pytest
from vercel.api import session

import public_methods
from firsthand import Firsthand

pytestmark = pytest.mark.anyio

sdk = importlib.import_module(os.environ["TEST_SDK_MODULE"])
IS_ASYNC = sdk.__name__ == "vercel.sandbox"
Client = sdk.SandboxClient if IS_ASYNC else sdk.SyncSandboxClient
UNCALLED = public_methods.watch(sdk)
METHOD_COUNT = len(UNCALLED)
# These make no request. The first only serialises an argument, and the second always raises.
NOT_DRIVEN = re.compile(r".*\.to_api_dict|InteractiveStream\.send_eof")

LIMIT = timedelta(minutes=20)
SMALL = {"resources": sdk.SandboxResources(vcpus=1, memory=512), "execution_time_limit": LIMIT}
PIPE = subprocess.PIPE
# The SDK runs a user's commands under a bash script, which resets its trap for SIGCHLD just as its
# child ends. Bash 5.2 crashes if the signal arrives at that moment, so this leaves the trap alone.
STEADY_BASH = {"BASH_FUNC_trap%%": '() { [ "$*" = "- 17" ] || builtin trap "$@"; }'}


async def done(result):
    return await result if inspect.isawaitable(result) else result


@contextlib.asynccontextmanager
async def entered(manager):
    async with contextlib.AsyncExitStack() as stack:
        yield await done((stack.enter_async_context if IS_ASYNC else stack.enter_context)(manager))


async def listed(items):
    return [item async for item in items] if IS_ASYNC else list(items)


async def close(stream):
    await done(stream.aclose() if IS_ASYNC else stream.close())


async def send(stream, data):
    assert IS_ASYNC or stream.writable()
    await done(stream.send(data) if IS_ASYNC else stream.write(data))


async def sh(where, script, **options):
    ran = await done(where.run_process("sh", ["-ec", script], capture_output=True, **options))
    ran.check_returncode()
    return ran.stdout


@contextlib.contextmanager
def refused(status, code):
    with pytest.raises(sdk.SandboxApiError) as raised:
        yield
    assert (raised.value.status_code, raised.value.code) == (status, code)


def unique(prefix):
    return f"{prefix}-{secrets.token_hex(4)}"


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


def options_for(credentials):
    async def awaited():
        return credentials

    factory = awaited if IS_ASYNC else lambda: credentials
    return sdk.SandboxServiceOptions(base_url=Firsthand().url, credentials_factory=factory)


@pytest.fixture(scope="module")
def options():
    return options_for(sdk.SandboxCredentials(**Firsthand().get_credentials()))


@pytest.fixture(scope="module")
async def client(options):
    made = Client.create(options=options)
    yield made
    await close(made)


@pytest.fixture(scope="module")
async def box(client):
    env = {"WORD": "outer", **STEADY_BASH}
    async with entered(client.create_sandbox(**SMALL, ports=[3000], env=env)) as made:
        yield made


@pytest.fixture(params=["sandbox", "session"])
async def place(request, box):
    """A sandbox and its session have most methods in common."""
    return box if request.param == "sandbox" else await done(box.session())


@pytest.fixture(params=["client", "module"])
async def service(request, client, options):
    """So have a client and the module."""
    async with entered(session(service_options=[options])):
        yield client if request.param == "client" else sdk


async def test_a_process_gives_its_exit_code_and_both_streams(place):
    script = "echo $WORD $MORE $PWD $(id -u) $(cat); echo warning >&2; exit 3"
    ran = await done(place.run_process("sh", ["-c", script], cwd="/tmp", env={"MORE": "inner"},
                                       sudo=True, input="雪", capture_output=True))
    assert (ran.returncode, ran.stdout, ran.stderr) == (3, "outer inner /tmp 0 雪\n", "warning\n")
    with refused(400, "executable_not_found"):
        await done(place.run_process("absent"))


async def test_a_process_is_fed_and_found_again(place):
    cat = await done(place.create_process("cat", stdin=PIPE))
    await send(cat.stdin, b"first\n")
    assert await done(cat.stdout.readline()) == "first\n"
    assert (await done(cat.refresh())).returncode is None
    assert cat.id in [each.id for each in await done(place.query_processes())]
    await send(cat.stdin, b"second")
    await close(cat.stdin)
    assert await done(cat.stdout.read()) == "second"
    assert (await done(place.get_process(cat.id, wait=True))).returncode == 0
    if not IS_ASYNC:
        cat.stdout.close()

    tac = await done(place.create_process("tac", stdin=PIPE))
    assert await done(tac.communicate("a\nb\n")) == ("b\na\n", "")


async def test_signals_and_time_limits_end_a_process(box):
    for end, code in [(lambda it: it.kill(), 137), (lambda it: it.terminate(), 143),
                      (lambda it: it.send_signal(sdk.ProcessSignal.SIGHUP), 129)]:
        process = await done(box.create_process("sleep", ["600"]))
        await done(end(process))
        assert await done(process.wait()) == code
    assert (await done(box.run_process("sleep", ["600"], kill_after=0.2))).returncode == 137


async def read_until(stream, wanted):
    shown = b""
    while wanted not in shown:
        piece = await stream.receive() if IS_ASYNC else stream.readable() and stream.read(1024)
        assert piece, shown
        shown += piece


async def test_a_terminal_takes_keys_and_a_new_size(place):
    script = "stty size; read word; stty size; echo got $word; cat; exit 4"
    async with entered(place.open_interactive("sh", ["-c", script], cols=100, rows=30)) as pty:
        await read_until(pty.stream, b"30 100")
        await done(pty.resize(120, 40))
        await send(pty.stream, b"typed\n")
        await read_until(pty.stream, b"40 120\r\ngot typed")
        await send(pty.stream, b"\x04")
        assert await done(pty.wait()) == 4
        await close(pty.stream)
        await close(pty)


async def test_files_are_written_listed_moved_and_removed(box):
    fs, content = box.fs, os.urandom(1 << 20)
    await done(fs.mkdir("a/b", recursive=True))
    await done(fs.write_bytes("a/雪.bin", content))
    await done(fs.write_text("a/run", "echo ran", mode=0o755))
    async with entered(fs.batch(cwd="a")) as batch:
        batch.write_text("b/text", "one")
        batch.write_bytes("b/bytes", b"two")
    assert await done(fs.read_bytes("a/雪.bin")) == content
    assert await sh(box, "a/run; cat a/b/text a/b/bytes") == "ran\nonetwo"

    await done(fs.rename("a/run", "a/moved"))
    assert await done(fs.read_text("a/moved")) == "echo ran"
    entries = {entry.path: entry.kind for entry in await done(fs.listdir("a"))}
    assert entries == {"b": "directory", "moved": "file", "雪.bin": "file"}
    assert await done(fs.is_dir("a/b")) and not await done(fs.is_file("a/b"))
    await done(fs.remove("a", recursive=True))
    assert not await done(fs.exists("a"))
    with pytest.raises(sdk.SandboxPathNotFoundError):
        await done(fs.read_text("a/moved"))


@pytest.mark.parametrize("kind, lines", [("", ["a\n", "雪\n", "z"]), ("b", [b"\0\n", b"\n", b"z"])])
async def test_open_files_are_streamed(box, kind, lines):
    async with entered(box.fs.open("opened", "w" + kind)) as file:
        assert (file.readable(), file.writable(), file.seekable()) == (False, True, False)
        await done(file.write(lines[0]))
        await done(file.writelines(lines[1:]))
        await done(file.flush())
        await close(file)
    async with entered(box.fs.open("opened", "r" + kind)) as file:
        assert (file.readable(), file.writable(), file.seekable()) == (True, False, False)
        assert await done(file.readline()) == lines[0]
        assert await done(file.read(len(lines[1]))) == lines[1]
        if kind:
            assert await done(file.readinto(rest := bytearray(2))) == 1 and rest == b"z\0"
        await close(file)


async def test_users_have_their_own_identity_and_home(place):
    name = unique("user")
    user = await done(place.create_user(name))
    await done(user.fs.write_text("note", "private", mode=0o600))
    assert await sh(user, "whoami; cat note") == f"{name}\nprivate"
    stranger = await done(place.as_user("sandbox").create_process("cat", [f"/home/{name}/note"]))
    assert await done(stranger.wait()) == 1


async def test_a_policy_is_read_back_without_its_values(place):
    matcher, request = sdk.NetworkPolicyMatcher, sdk.NetworkPolicyRequestMatcher
    pair = sdk.NetworkPolicyKeyValueMatcher(key=matcher.exact("a"), value=matcher.regex("^b"))
    rules = [
        sdk.NetworkPolicyRule(match=request(path=matcher.starts_with("/v1")),
                              transform=[sdk.NetworkPolicyTransform(headers={"key": "hidden"})]),
        sdk.NetworkPolicyRule(match=request(query=[pair]), forward_url="https://proxy.test"),
        sdk.NetworkPolicyRule(match=request(method=["PUT"]),
                              response=sdk.NetworkPolicyResponse(403)),
    ]
    subnets = sdk.NetworkPolicySubnets(deny=["11.0.0.0/8"])
    policy = sdk.NetworkPolicy.custom({"api.test": rules}, subnets)
    shown = (await done(place.update_network_policy(policy))).network_policy
    assert shown == sdk.NetworkPolicyReadback(
        "custom", ("api.test",), subnets,
        (sdk.NetworkPolicyInjectionRuleSummary("api.test", ("key",), ("path",)),),
        (sdk.NetworkPolicyForwardRuleSummary("api.test", "https://proxy.test", ("query",)),),
        (sdk.NetworkPolicyResponseRuleSummary("api.test", 403, ("method",)),))
    for policy in (sdk.NetworkPolicy.deny_all(), sdk.NetworkPolicy.allow_all()):
        assert (await done(place.update_network_policy(policy))).network_policy.mode == policy.mode


async def test_a_session_is_extended(box, place):
    before = (await done(box.current_session.refresh())).execution_time_limit
    extended = await done(place.extend_execution_time_limit(60))
    assert extended.execution_time_limit == before + timedelta(minutes=1)


async def test_settings_change_and_unsupported_ones_are_refused(box, client):
    await done(box.update(ports=[3000, 4000], tags={"team": "é"}, env={"WORD": "outer"},
                          snapshot_retention=sdk.SnapshotRetention(count=2), mounts={},
                          network_policy=sdk.NetworkPolicy.deny_all()))
    assert (await done(box.current_session.refresh())).network_policy.mode == "deny-all"
    seen = await done(client.get_sandbox(name=box.name, include_system_routes=True))
    assert sorted(route.port for route in seen.routes) == [3000, 4000]
    assert (seen.tags, seen.snapshot_retention.count) == ({"team": "é"}, 2)
    for unsupported in ({"network_id": "private"}, {"failover_regions": ["fra1"]}):
        with refused(400, "unsupported"):
            await done(box.update(**unsupported))


async def test_a_sandbox_is_snapshotted_forked_and_resumed(service):
    name = unique("life")
    box, is_new = await done(service.get_or_create_sandbox(name=name, tags={"of": name}, **SMALL))
    assert is_new and (await done(service.get_sandbox(name=name))).status == "running"
    first_session = box.current_session
    await done(box.fs.write_text("note", "kept"))
    snapshot = await done((box if service is sdk else first_session).snapshot(expiration=0))
    assert (await done(service.get_snapshot(snapshot_id=snapshot.id))).size_bytes > 0

    async with entered(service.fork_sandbox(source_sandbox=name, persistent=False)) as fork:
        assert await done(fork.fs.read_text("note")) == "kept"
        query = sdk.SandboxQueryByName(tag=sdk.TagFilter(key="of", value=name))
        found = await listed(service.query_sandboxes(query=query, page_size=1))
        assert {each.name for each in found} == {name, fork.name}

    box = await done(service.resume_sandbox(name=name))
    sessions = [box.current_session_id, first_session.id]
    assert [each.id for each in await done(box.list_sessions())] == sessions
    assert [each.id for each in await listed(service.query_sessions(name=name))] == sessions
    assert [each.id for each in await done(box.list_snapshots())] == [snapshot.id]
    assert (await done((box if service is sdk else box.current_session).stop())).status == "stopped"
    assert len(await listed(service.query_snapshots(name=name, page_size=1))) == 2
    assert (await done(snapshot.delete())).status == "deleted"
    await done(box.destroy(delete_orphan_snapshots=True))
    with refused(404, "not_found"):
        await done(service.get_sandbox(name=name))


async def test_a_drive_outlives_its_sandbox_and_is_forked(service):
    name = unique("drive")
    drive, is_new = await done(service.get_or_create_drive(name=name, max_size_bytes=1 << 30))
    assert is_new and not (await done(service.get_or_create_drive(name=name)))[1]
    with refused(409, "drive_not_initialized"):
        await done(service.fork_drive(source=name, name=f"{name}-blank"))
    small = {**SMALL, "persistent": False}
    async with entered(service.create_sandbox(**small, mounts={"/data": drive})) as writer:
        await done(writer.fs.write_text("/data/note", "on the drive"))
        held = await done(service.get_drive(name_or_id=drive.id))
        assert held.current_sandbox_name == writer.name

    fork = await done(drive.fork(name=f"{name}-fork"))
    assert fork.parent_drive_id == drive.id
    if service is sdk:  # once is enough for a boot
        mounts = {"/data": fork.snapshot()}
        async with entered(service.create_sandbox(**small, mounts=mounts)) as reader:
            assert await sh(reader, "! touch /data/new; cat /data/note") == "on the drive"
    query = sdk.DriveQueryByName(name_prefix=name)
    assert [each.id for each in await listed(service.query_drives(query=query, page_size=1))] == [
        fork.id, drive.id]
    await done(fork.delete())
    await done(service.delete_drive(name=name))
    assert await listed(service.query_drives(query=query)) == []


async def test_a_client_needs_a_valid_token():
    wrong = sdk.SandboxCredentials("wrong", "team", "project")
    stranger = Client.create(options=options_for(wrong))
    with refused(403, "forbidden"):
        await listed(stranger.query_sandboxes())
    await close(stranger)


async def test_output_is_streamed_into_a_file_object(box):
    await done(box.run_process("echo", ["streamed"], stdout=(sink := io.StringIO())))
    assert sink.getvalue() == "streamed\n"


def test_every_public_method_was_called():
    print(METHOD_COUNT, "public methods")
    assert METHOD_COUNT > 100
    assert sorted(name for name in UNCALLED if not NOT_DRIVEN.fullmatch(name)) == []
