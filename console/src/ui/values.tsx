// Small values that many screens show.
import { href } from "../state/route";
import { Store, useStore } from "../state/store";
import { localTime, relative, shortId } from "./format";
import { escaped, Text } from "./text";

const TICK_MS = 20_000;
const NEARLY_FULL = 0.85;

const ticks = new Store(0);
setInterval(() => document.hidden || ticks.set(ticks.value + 1), TICK_MS);

export function Time({ at }: { at: number }) {
  useStore(ticks);
  return (
    <time dateTime={new Date(at).toISOString()} title={localTime(at)}>
      {relative(at, Date.now())}
    </time>
  );
}

const TONES = {
  good: ["running", "ready", "allowed", "transformed", "forwarded", "answered"],
  busy: ["pending", "stopping", "snapshotting", "waiting", "building", "draining"],
  bad: ["failed", "refused", "gone"],
};

export function Status({ of }: { of: string }) {
  const [tone = "idle"] = Object.entries(TONES).find(([, words]) => words.includes(of)) ?? [];
  return <span class={`status ${tone}`}>{of}</span>;
}

export function Meter({ value, of, label }: { value: number; of: number; label: string }) {
  const share = of > 0 ? Math.min(1, value / of) : 1;
  return (
    <span
      class={share >= NEARLY_FULL ? "meter high" : "meter"}
      role="meter"
      aria-label={label}
      aria-valuenow={Math.round(share * 100)}
    >
      <span style={{ width: value > 0 ? `max(2px, ${share * 100}%)` : "0" }} />
    </span>
  );
}

export function Chips({ of }: { of: string[] }) {
  return (
    <span class="chips">
      {of.map((text) => (
        <span class="chip" key={text} title={escaped(text)}>
          <Text of={text} />
        </span>
      ))}
    </span>
  );
}

export function tagsOf({ tags = {} }: { tags?: Record<string, string> }): string[] {
  return Object.entries(tags).map(([name, value]) => `${name}:${value}`);
}

export function Code({ of }: { of: string }) {
  return (
    <code>
      <Text of={of} />
    </code>
  );
}

/** An id by its first digits. Its title has them all. */
export function Id({ of }: { of: string }) {
  return (
    <code title={escaped(of)}>
      <Text of={shortId(of)} />
    </code>
  );
}

/** An admin's sandboxes come with their project, and are found under it. */
export function sandboxHref({ name, project }: { name: string; project?: string }): string {
  return href(project ? ["projects", project, name] : ["sandboxes", name]);
}

export function SandboxLink(sandbox: { name: string; project?: string }) {
  return (
    <a href={sandboxHref(sandbox)} title={escaped(sandbox.name)}>
      <Text of={sandbox.name} />
    </a>
  );
}

export function SnapshotLink({ id }: { id: string }) {
  return (
    <a href={href(["snapshots", id])}>
      <Id of={id} />
    </a>
  );
}

export const NONE = <span class="none">–</span>;
