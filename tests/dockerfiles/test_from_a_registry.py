"""A tenant's whole way, on a daemon that has no image of the operator's."""

from harness import Cli
from harness.builds import write_context
from harness.registry import REGISTRY
from harness.visits import route_of, visit

DOCKERFILE = f"""FROM {REGISTRY}/busybox
WORKDIR /site
COPY --chown=sandbox index.html .
RUN echo ", from $(id -un)" >> index.html
USER sandbox
EXPOSE 8080
HEALTHCHECK CMD wget -qO- localhost:8080
CMD ["httpd", "-f", "-p", "8080"]
"""


def test_a_url_and_a_token_lead_from_a_dockerfile_to_a_running_server(online, internet, tmp_path):
    api = online.new_project()
    cli = Cli({"FIRSTHAND_URL": online.url, "FIRSTHAND_TOKEN": api.token,
               "FIRSTHAND_DATA_DIR": str(tmp_path / "none")})
    context = write_context(tmp_path / "app", {"Dockerfile": DOCKERFILE, "index.html": "hello"})

    def as_tenant():
        cli("image", "build", "site", context, "--insecure-registry", REGISTRY)
        cli("create", "web", "--image", "site", "--port", "8080")
        return visit(route_of(api.sandbox("web"), 8080)).body

    assert internet.host.call(as_tenant) == b"hello, from root\n"
    api.sandbox("web").delete()
