"""A secret that one host changes reaches another's sandboxes, and all sign with the same keys."""

from harness import wait_until
from harness.guest_network import AUTHORITY
from harness.memory import readable_memory
from harness.proxied import events, proxies, set_secret

POLICY = {"secrets": ["KEY"], "subnets": {"allow": ["11.0.0.9"]},
          "allow": {"one.test": [], "two.test": [{"forwardURL": "https://three.test"}]}}


def test_hosts_share_secrets_the_authority_and_the_keys_of_tokens(cluster):
    hosts = [cluster.add_host(network=True) for _ in range(2)]
    first, second = map(cluster.api, hosts)
    set_secret(first, value="first-value")
    sandboxes = [api.create(networkPolicy=POLICY) for api in (first, second)]
    assert [cluster.host_of(sandbox) for sandbox in sandboxes] == hosts
    assert len({sandbox.sh(f"cat {AUTHORITY}") for sandbox in sandboxes}) == 1
    keys = [host.anonymous.get(f"/v1/issuers/{first.project_id}/.well-known/jwks")["keys"]
            for host in hosts]
    assert keys[0] == keys[1] and len(keys[0]) == 1

    sandboxes[1].run("sh", "-c", "nc 11.0.0.9 25; nc 11.0.0.8 25")
    [proxy] = proxies(hosts[1])
    set_secret(first, value="second-value")
    wait_until(lambda: any(b"second-value" in piece for piece in readable_memory(proxy)),
               "the other host's proxy to have the new value")
    assert [event["address"] for event in events(first.sandbox(sandboxes[1].name))] == ["11.0.0.8"]
