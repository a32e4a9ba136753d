"""TLS, and what the daemon refuses to serve beyond loopback."""

import os
import socket
import ssl
import subprocess
from urllib.parse import urlsplit

import pytest

from harness import Cli, Daemon, available_runtimes

pytestmark = pytest.mark.one_runtime

# Beyond loopback, and in a range that is kept for examples. Only our own namespace has it.
ADDRESS = "192.0.2.1"
OWN_NETWORK = ["unshare", "--net", "sh", "-ec",
               f'ip link set lo up; ip address add {ADDRESS}/32 dev lo; exec "$@"', "sh"]


def make_certificate(directory):
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
         "-nodes", "-subj", "/CN=test", "-addext", f"subjectAltName=IP:127.0.0.1,IP:{ADDRESS}",
         "-keyout", directory / "key", "-out", directory / "cert"], check=True, capture_output=True)
    return directory


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


def tls_flags(pems):
    return ["--tls-cert", str(pems / "cert"), "--tls-key", str(pems / "key")]


@pytest.fixture(scope="module")
def secure(pems):
    with Daemon(available_runtimes()[0], flags=tls_flags(pems)) as daemon:
        yield daemon


def address_of(daemon):
    return "127.0.0.1", urlsplit(daemon.url).port


def test_commands_files_and_shells_work_over_tls(secure, pems):
    cli = Cli({**secure.cli_for(secure.api).env, "SSL_CERT_FILE": str(pems / "cert")})
    assert secure.url.startswith("https://")
    cli("create", "box", "--vcpus", "1", "--memory", "256M")
    text = os.urandom(1 << 20).hex()
    cli("cp", "-", "box:file", input=text)
    assert cli("exec", "box", "--", "cat", "file").stdout == text
    assert "42" in cli("shell", "box", "--", "sh", "-c", "echo $((6 * 7))").stdout


def test_the_client_refuses_a_certificate_that_it_does_not_trust(secure):
    assert "certificate" in secure.cli_for(secure.api)("ls", status=1).stderr


def test_plain_http_gets_no_answer_from_a_tls_listener(secure):
    with socket.create_connection(address_of(secure), 120) as stream:
        stream.sendall(b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n")
        try:
            assert b"HTTP" not in stream.recv(4096)
        except ConnectionResetError:
            pass


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tls_starts_at_version_1_2(secure, pems):
    def shake_hands(version):
        context = ssl.create_default_context(cafile=pems / "cert")
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        context.minimum_version = context.maximum_version = version
        with context.wrap_socket(socket.create_connection(address_of(secure), 120),
                                 server_hostname="127.0.0.1") as stream:
            return stream.version()

    assert shake_hands(ssl.TLSVersion.TLSv1_3) == "TLSv1.3"
    assert shake_hands(ssl.TLSVersion.TLSv1_2) == "TLSv1.2"
    with pytest.raises(OSError):
        shake_hands(ssl.TLSVersion.TLSv1_1)


def test_a_wrong_certificate_or_key_is_named(pems, tmp_path):
    other = make_certificate(tmp_path)
    subprocess.run(["openssl", "pkey", "-in", pems / "key", "-aes256", "-passout", "pass:word",
                    "-out", tmp_path / "locked"], check=True)
    for cert, key, complaint in [
        (pems / "key", pems / "cert", "no PEM certificate"),
        (pems / "cert", other / "key", "is not the key of"),
        (pems / "cert", tmp_path / "locked", "passphrase"),
        (pems / "cert", tmp_path / "absent", "No such file"),
    ]:
        done = Cli()("serve", "--check", "--tls-cert", cert, "--tls-key", key, status=1)
        assert complaint in done.stderr


@pytest.mark.parametrize("address", ["0.0.0.0:7420", "[::]:7420", f"{ADDRESS}:7420"])
@pytest.mark.parametrize("flag", ["--listen", "--admin-listen"])
def test_tokens_may_not_cross_a_network_in_the_clear(runtime, pems, tmp_path, flag, address):
    (tmp_path / "token").write_text("x" * 32)
    call = ["serve", "--check", "--runtime", runtime, "--admin-listen", "[::1]:7422",
            "--admin-token-file", tmp_path / "token", flag, address]
    assert "in the clear" in Cli()(*call, status=1).stderr
    Cli()(*call, "--insecure-http")
    Cli()(*call, *tls_flags(pems))


def test_weak_isolation_is_served_beyond_loopback_only_if_it_is_named():
    strong = Cli().json("doctor", status=None)["hardwareIsolation"]
    done = Cli()("serve", "--check", "--insecure-http", "--listen", "0.0.0.0:7420",
                 status=0 if strong else 1)
    assert strong or "say so with --runtime" in done.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="a network namespace needs root")
def test_beyond_loopback_it_starts_with_tls_and_not_without(new_daemon, pems, tmp_path):
    options = dict(prefix=OWN_NETWORK, by_socket=True, busybox=False, data_dir=tmp_path / "data")
    with pytest.raises(AssertionError, match="in the clear"):
        new_daemon(flags=["--listen", f"{ADDRESS}:443"], **options)
    assert not (tmp_path / "data").exists()

    daemon = new_daemon(flags=["--listen", f"{ADDRESS}:443", *tls_flags(pems)], **options)
    subprocess.run(
        ["nsenter", f"--net=/proc/{daemon.pid}/ns/net", "curl", "-fsS", "--noproxy", "*",
         "--cacert", pems / "cert", "--oauth2-bearer", daemon.api.token,
         f"https://{ADDRESS}/v2/sandboxes"], check=True)
