"""What the proxy costs: requests that get a secret, beside the same requests with no rule."""

import statistics
import tempfile
from pathlib import Path

from harness import Daemon, Sandbox
from harness.secure_sites import SecureSites
from harness.small_internet import SmallInternet

from .rig import ROOMY, Rig, proc_bytes
from .rows import US

POLICIES = {US: {"mode": "allow-all", "secrets": ["KEY"]}, "no rule": {"mode": "allow-all"}}
SITE = "https://one.test"
TRUSTED = "/tmp/trusted.pem"
KEPT_REQUESTS, NEW_CONNECTIONS = 2000, 50
SMALL_MIB, LARGE_MIB = 32, 1024


def curl(sandbox: Sandbox, words: str) -> float:
    """The median time of its transfers, by curl's own clock."""
    times = sandbox.sh(f"curl -fsS --cacert {TRUSTED} -w '%{{stderr}}%{{time_total}}\\n' {words}"
                       " 2>/tmp/times >/dev/null; cat /tmp/times")
    return statistics.median(map(float, times.split()))


def transfer(sandbox: Sandbox, mebibytes: int) -> tuple[float, float]:
    sandbox.sh(f"truncate -s {mebibytes}M /tmp/body")
    return (curl(sandbox, f"{SITE}/mebibytes?{mebibytes}"),
            curl(sandbox, f"-T /tmp/body {SITE}/discard"))


def peak_memory(daemon: Daemon) -> int:
    [pid] = [pid for pid, words in daemon.descendants().items() if words == "firsthand-proxy"]
    return proc_bytes(pid, "status", "VmHWM")


def measure_pair(rig: Rig, daemon: Daemon, sandboxes: dict[str, Sandbox]) -> None:
    transfer(sandboxes[US], SMALL_MIB)
    rig.record("proxy-memory", peak_memory(daemon), f"{SMALL_MIB} MiB")
    for sandbox in sandboxes.values():
        transfer(sandbox, LARGE_MIB)  # This also brings the body into the page cache.
    rig.record("proxy-memory", peak_memory(daemon))
    for _ in rig.each_round("proxy"):
        for subject, sandbox in sandboxes.items():
            rig.record("proxy-request", curl(sandbox, f"'{SITE}/[1-{KEPT_REQUESTS}]'"), subject)
            rig.record("proxy-connection", subject=subject, value=curl(
                sandbox, f"-H 'Connection: close' '{SITE}/[1-{NEW_CONNECTIONS}]'"))
            for key, seconds in zip(["download", "upload"], transfer(sandbox, LARGE_MIB)):
                rig.record(f"proxy-{key}", seconds, subject)


def measure(rig: Rig) -> None:
    with tempfile.TemporaryDirectory() as name, SmallInternet(Path(name)) as internet:
        Path(name).chmod(0o711)
        sites = SecureSites(internet, Path(name))
        with rig.daemon(["--resolver", internet.resolver], {"SSL_CERT_FILE": str(sites.authority)},
                        prefix=internet.host.prefix, by_socket=True) as (daemon, api):
            api.request("PUT", "/v1/secrets/KEY", {"value": "k" * 64, "domains": ["one.test"]}).ok()
            sandboxes = {subject: api.create(networkPolicy=policy, resources=ROOMY,
                                             persistent=False, timeout=3_600_000)
                         for subject, policy in POLICIES.items()}
            sandboxes[US].sh(f"cp $NODE_EXTRA_CA_CERTS {TRUSTED}")
            sandboxes["no rule"].write(TRUSTED, sites.authority.read_bytes())
            measure_pair(rig, daemon, sandboxes)
        if {bool(seen.headers["Authorization"]) for seen in sites.seen} != {True, False}:
            raise RuntimeError("the two sandboxes' requests were treated alike")
