"""A link to the console works once on all hosts together, and its sign-in works on each."""

import concurrent.futures
import re
import secrets

from harness import Client, Sandbox
from harness.console import SESSION, new_secret, sign_in


def test_one_host_wins_a_link_and_any_host_serves_or_ends_its_sign_in(cluster, tmp_path):
    (tmp_path / "token").write_text(secrets.token_hex(32))
    hosts = [cluster.add_host("--console-url", f"https://host{number}.example", "--admin-listen",
                              "127.0.0.1:0", "--admin-token-file", str(tmp_path / "token"))
             for number in range(2)]
    apis = [cluster.api(host) for host in hosts]
    for _ in range(10):
        secret = new_secret(apis[0])
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            replies = list(pool.map(lambda api: api.with_token(secret).request("POST", SESSION),
                                    apis * 4))
        assert sorted(reply.status for reply in replies) == [200] + [401] * 7

    # The host that runs the sandbox does not know the name under which the other is reached.
    made = apis[0].create()
    far = hosts.index(cluster.host_of(made))
    near, origin = 1 - far, f"https://host{1 - far}.example"
    tab = sign_in(apis[near])

    def open_terminal(client, host=origin.removeprefix("https://"), origin=origin):
        return client.request("POST", f"{made.session_path}/interactive",
                              headers={"Host": host, "Origin": origin})

    assert Sandbox(tab, tab.get(made.path)).sh("echo here") == "here\n"
    assert open_terminal(tab).json()["url"].startswith(f"wss://host{near}.example/")
    assert open_terminal(tab, origin="https://other.example").status == 403
    assert open_terminal(apis[far].with_token(tab.token)).status == 403
    assert open_terminal(sign_in(apis[near], readOnly=True)).status == 403
    apis[far].with_token(tab.token).delete(SESSION)
    assert open_terminal(tab).status == 401

    (url,) = re.findall(r"the admin API is at (http://[\d.:]+)", hosts[near].log())
    admin = Client(lambda: url, (tmp_path / "token").read_text())
    stop = f"/operator/projects/{apis[0].project_id}/sandboxes/{made.name}/stop"
    viewer = sign_in(admin, "/operator/console/links", readOnly=True)
    assert len(viewer.get("/operator/nodes")["nodes"]) == 2
    assert viewer.request("POST", stop).status == 403
    assert sign_in(admin, "/operator/console/links").post(stop)["status"] == "stopped"
