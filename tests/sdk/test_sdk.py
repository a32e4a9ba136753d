"""@vercel/sandbox, pointed at Firsthand by sdk/."""

import pytest

from harness import ROOT

pytestmark = pytest.mark.timeout(900)  # an emulated VM on a busy machine

both_versions = pytest.mark.parametrize(
    "package", ["vercel-sandbox-3", "@vercel/sandbox"], ids=["3.1.0", "5.0.0"]
)
EXAMPLES = ROOT / "examples/frameworks/vercel"
PRELOAD = ["--import", "firsthand-sdk/register"]


@both_versions
def test_every_public_method_works(node, package):
    print(node("--test-reporter=spec", "suite/index.ts", env={"TEST_SDK_PACKAGE": package}).stdout)


def test_every_public_method_of_sdk_1_works(node):
    print(node(*PRELOAD, "--test-reporter=spec", "suite/sdk1.ts").stdout)


@pytest.mark.parametrize("package", ["vercel-sandbox-1", "@vercel/sandbox"], ids=["1", "5"])
@pytest.mark.one_runtime
def test_the_preload_carries_the_addresses_of_ports(node, package):
    node(*PRELOAD, "--test-reporter=spec", "programs/ports.ts", env={"TEST_SDK_PACKAGE": package})


@pytest.mark.one_runtime
def test_computesdk_works_through_its_vercel_provider(node):
    done = node(*PRELOAD, EXAMPLES / "computesdk.ts")
    assert done.stdout == "exit code: 0\nfile: hello, world\npage: hello, world\n"
    assert [sandbox["status"] for sandbox in node.api.sandboxes()] == ["stopped"]


@pytest.mark.one_runtime
def test_the_openai_agents_sdk_works_in_a_sandbox(node):
    done = node(*PRELOAD, EXAMPLES / "openai-agents.ts")
    assert "largest: 42\n" in done.stdout and done.stdout.endswith("The numbers are sorted.\n")
    assert [sandbox["status"] for sandbox in node.api.sandboxes()] == ["stopped"]


def test_ten_forks_work_with_installed_npm_packages(node, npm_registry_url):
    node("--test-reporter=spec", "programs/job.ts", env={"TEST_NPM_REGISTRY": npm_registry_url})


@pytest.mark.one_runtime
def test_clean_runs_and_snapshot_files_work(node):
    node("--test-reporter=spec", "programs/clean-runs.ts")


@both_versions
@pytest.mark.one_runtime
def test_the_preload_redirects_unchanged_code(node, package):
    done = node(*PRELOAD, "programs/unchanged.ts", env={"TEST_SDK_PACKAGE": package})
    assert done.stdout == "hello\ntrue\n"


@both_versions
@pytest.mark.one_runtime
def test_the_sdk_takes_a_token_from_its_own_variable(node, package):
    env = {"TEST_SDK_PACKAGE": package, "FIRSTHAND_TOKEN": "", "VERCEL_OIDC_TOKEN": node.api.token}
    assert node(*PRELOAD, "programs/unchanged.ts", env=env).stdout == "hello\ntrue\n"


@pytest.mark.one_runtime
def test_tokens_go_only_to_the_daemon(node):
    node("--test-reporter=spec", "programs/routing.ts")


@pytest.mark.one_runtime
def test_these_tests_cannot_connect_to_any_other_port(node):
    done = node("-e", "fetch('http://127.0.0.1:1234/')", status=99)
    assert "refused a connection to 127.0.0.1:1234" in done.stderr
