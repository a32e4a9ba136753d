import { get, getList, path } from "../../api/client";
import type { Envelope, Session } from "../../api/types";
import { SAMPLE_MS, SLOW_MS, useResource } from "../../state/resource";
import { href, useRoute } from "../../state/route";
import { useRights } from "../../state/sign-in";
import { Select } from "../../ui/filters";
import { localTime, shape } from "../../ui/format";
import { Page } from "../../ui/page";
import { Loaded } from "../../ui/states";
import { Text } from "../../ui/text";
import { Status } from "../../ui/values";
import { SandboxActions } from "./actions";
import { Commands } from "./commands";
import { NetworkLog } from "./network";
import { Overview } from "./overview";
import { Ports } from "./ports";
import { Shell } from "./shell";

const MAX_SESSIONS = 100;
const TABS = ["Overview", "Commands", "Terminal", "Ports", "Network"];

function Tabs({ name, current }: { name: string; current: string }) {
  const { canAct } = useRights();
  const { session } = useRoute().query;
  return (
    <nav class="tabs" aria-label="Sandbox">
      {TABS.filter((title) => canAct || title !== "Terminal").map((title) => (
        <a
          key={title}
          href={href(["sandboxes", name, title.toLowerCase()], { session })}
          aria-current={title === current ? "page" : undefined}
        >
          {title}
        </a>
      ))}
      <a href={href(["snapshots"], { q: name })}>Snapshots</a>
    </nav>
  );
}

function SessionPicker({ sessions, latest }: { sessions: Session[]; latest: Session }) {
  const earlier = sessions.filter(({ id }) => id !== latest.id);
  const options = earlier.map(({ id, createdAt }) => ({
    value: id,
    label: `Session of ${localTime(createdAt)}`,
  }));
  if (options.length === 0) return null;
  return (
    <div class="toolbar">
      <Select
        name="session"
        label="Session"
        options={[{ value: "", label: "Latest session" }, ...options]}
      />
    </div>
  );
}

function Details({ envelope, parts }: { envelope: Envelope; parts: string[] }) {
  const { sandbox, session: latest } = envelope;
  const { name } = sandbox;
  const { canAct } = useRights();
  const wanted = useRoute().query.session;
  const { data } = useResource(
    `sessions ${name}`,
    (signal) =>
      getList<Session>("/v2/sandboxes/sessions", "sessions", signal, { name }, MAX_SESSIONS),
    { every: SLOW_MS, on: (event) => event.sandbox === name },
  );
  const sessions = data?.items ?? [];
  const session = sessions.find(({ id }) => id === wanted && id !== latest.id) ?? latest;
  const asked = TABS.find((title) => title.toLowerCase() === parts[0]);
  const tab = asked && (canAct || asked !== "Terminal") ? asked : "Overview";
  return (
    <>
      <Tabs name={name} current={tab} />
      {["Commands", "Network"].includes(tab) && <SessionPicker {...{ sessions, latest }} />}
      {tab === "Overview" && <Overview {...{ envelope, sessions }} />}
      {tab === "Commands" && <Commands key={session.id} {...{ name, session }} chosen={parts[1]} />}
      {tab === "Ports" && <Ports envelope={envelope} />}
      {tab === "Network" && <NetworkLog key={session.id} session={session} />}
      {canAct && <Shell key={latest.id} session={latest} isShown={tab === "Terminal"} />}
    </>
  );
}

export function SandboxScreen({ name, parts }: { name: string; parts: string[] }) {
  const resource = useResource(
    `sandbox ${name}`,
    (signal) => get<Envelope>(path`/v2/sandboxes/${name}`, signal),
    { every: SAMPLE_MS, on: (event) => event.sandbox === name },
  );
  const { sandbox } = resource.data ?? {};
  return (
    <Page
      title={name}
      parent={{ title: "Sandboxes", href: href(["sandboxes"]) }}
      badge={sandbox && <Status of={sandbox.status} />}
      summary={sandbox && <Text of={`${shape(sandbox)}, from the image ${sandbox.image}`} />}
      actions={sandbox && <SandboxActions sandbox={sandbox} />}
    >
      <Loaded from={resource}>{(envelope) => <Details {...{ envelope, parts }} />}</Loaded>
    </Page>
  );
}
