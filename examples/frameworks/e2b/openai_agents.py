"""The OpenAI Agents SDK in an E2B sandbox. A scripted model stands in for a real one."""

import asyncio

from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.items import ToolCallOutputItem
from agents.run import RunConfig, Runner
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Shell
from agents.sandbox.entries import File
from agents.testing import ScriptedModel, assistant_message, function_call


async def main() -> None:
    command = 'echo "hello, $(cat name.txt), from $(id -un)"'
    model = ScriptedModel([[function_call("exec_command", {"cmd": command}, call_id="greet")],
                           [assistant_message("done")]])
    agent = SandboxAgent(name="greeter", model=model, capabilities=[Shell()],
                         default_manifest=Manifest(entries={"name.txt": File(content=b"world")}))
    sandbox = SandboxRunConfig(client=E2BSandboxClient(),
                               options=E2BSandboxClientOptions(sandbox_type="e2b"))
    result = await Runner.run(agent, "Greet.",
                              run_config=RunConfig(sandbox=sandbox, tracing_disabled=True))
    for item in result.new_items:
        if isinstance(item, ToolCallOutputItem):
            print(item.output)
    print(result.final_output)


asyncio.run(main())
