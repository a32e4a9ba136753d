// A tenant's sandbox as the operator may see it: the host's records, and nothing from inside.
import { call, get, path } from "../../api/client";
import type { Envelope } from "../../api/types";
import { samplesOf, useLive } from "../../state/live";
import { SLOW_MS, useResource } from "../../state/resource";
import { href } from "../../state/route";
import { Action } from "../../ui/action";
import { shape } from "../../ui/format";
import { Page } from "../../ui/page";
import { Loaded } from "../../ui/states";
import { Text } from "../../ui/text";
import { Status } from "../../ui/values";
import { stopQuestion } from "../sandbox/actions";
import { UsageCharts } from "../sandbox/charts";
import { SandboxFacts } from "../sandbox/facts";
import { isActive, useReloadOnChange } from "../sandboxes/fleet";

export function Inspection({ project, name }: { project: string; name: string }) {
  const route = path`/operator/projects/${project}/sandboxes/${name}`;
  const resource = useResource(route, (signal) => get<Envelope>(route, signal), { every: SLOW_MS });
  const live = useLive().data;
  const namesakes = live && [...live.values()].filter((session) => session.sandbox === name);
  useReloadOnChange(namesakes?.map(({ id }) => id).join(), resource.reload);

  const { sandbox } = resource.data ?? {};
  const stop = async () => {
    await call("POST", `${route}/stop`);
    return `Stopped ${name}. No visit wakes it until its tenant resumes it.`;
  };
  const draw = (envelope: Envelope) => {
    const { session } = envelope;
    return (
      <>
        {session.status === "running" && (
          <UsageCharts session={session} samples={samplesOf(session.id)} />
        )}
        <SandboxFacts envelope={envelope} />
      </>
    );
  };
  return (
    <Page
      title={name}
      parent={{ title: project, href: href(["projects", project]) }}
      badge={sandbox && <Status of={sandbox.status} />}
      summary={sandbox && <Text of={`${shape(sandbox)}, from the image ${sandbox.image}`} />}
      actions={
        sandbox &&
        isActive(sandbox) && (
          <Action label="Stop" tone="danger" run={stop} ask={stopQuestion(sandbox)} />
        )
      }
    >
      <Loaded from={resource}>{draw}</Loaded>
    </Page>
  );
}
