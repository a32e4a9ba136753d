"""Steps that the tests of the sandboxes' proxy have in common."""

from .daemon import Daemon
from .small_internet import OPENED_RANGE

VALUE = "sk-live-4f9c1d7e2b6a8053"
BEARER = [f"Bearer {VALUE}"]


def online_daemon(runtime, internet, *flags, **options):
    daemon = Daemon(runtime, prefix=internet.host.prefix, network=True, by_socket=True,
                    flags=["--resolver", internet.resolver, "--open-range", OPENED_RANGE, *flags],
                    **options)
    authority = daemon.scratch / "authority.pem"
    authority.write_bytes(internet.sites.authority.read_bytes())
    daemon.env["SSL_CERT_FILE"] = str(authority)
    return daemon


def set_secret(api, name="KEY", value=VALUE, domains=("one.test",), **fields):
    body = {"value": value, "domains": domains, **fields}
    return api.request("PUT", f"/v1/secrets/{name}", body).ok().json()["secret"]


def set_policy(sandbox, policy):
    return sandbox.client.post(f"{sandbox.session_path}/network-policy", policy)["session"]


def transform(match=None, **headers):
    return {"transform": [{"headers": headers}], **({"match": match} if match else {})}


def events(sandbox):
    return sandbox.client.get(f"{sandbox.session_path}/network-log")["events"]


def proxies(daemon):
    return [pid for pid, words in daemon.descendants().items() if words == "firsthand-proxy"]
