// What a screen shows when it has no data to show.
import type { ComponentChildren } from "preact";
import { ApiError } from "../api/client";
import type { Resource } from "../state/resource";
import { Guest } from "./guest";
import { Icon, type IconName } from "./icon";
import { Text } from "./text";

/** The daemon starts a guest's own complaint with these words. */
const GUEST_COMPLAINT = /^(.*?the sandbox reports:?)\s*(.*)$/is;

export function Message({ of }: { of: Error }) {
  const [, ours, theirs] = GUEST_COMPLAINT.exec(of.message) ?? [];
  if (!ours || !theirs) return <Text of={of.message} />;
  return (
    <>
      <Text of={ours} />{" "}
      <Guest>
        <Text of={theirs} />
      </Guest>
    </>
  );
}

interface EmptyProps {
  icon: IconName;
  title: string;
  children?: ComponentChildren;
  /** A command that would put something here. */
  command?: string;
  action?: ComponentChildren;
}

export function Empty({ icon, title, children, command, action }: EmptyProps) {
  return (
    <div class="empty">
      <Icon name={icon} />
      <h2>{title}</h2>
      {children && <p>{children}</p>}
      {command && <code class="command">{command}</code>}
      {action}
    </div>
  );
}

export function Notice({ tone, children }: { tone?: "bad"; children: ComponentChildren }) {
  return (
    <p class={`notice ${tone ?? ""}`} role={tone && "alert"}>
      <Icon name="warning" />
      <span>{children}</span>
    </p>
  );
}

export function Failure({ error, retry }: { error: Error; retry: () => void }) {
  const isMissing = error instanceof ApiError && error.status === 404;
  return (
    <div role="alert">
      <Empty
        icon={isMissing ? "search" : "warning"}
        title={isMissing ? "Not found" : "This could not be loaded"}
        action={<button onClick={retry}>Try again</button>}
      >
        <Message of={error} />
      </Empty>
    </div>
  );
}

export function Loading() {
  return (
    <div class="loading" role="status" aria-label="Loading">
      <span />
      <span />
      <span />
    </div>
  );
}

/** Data that could not be refreshed stays in view. An outage has the console's own banner. */
export function Loaded<T>(props: { from: Resource<T>; children: (data: T) => ComponentChildren }) {
  const { data, error, reload } = props.from;
  if (data === undefined) return error ? <Failure error={error} retry={reload} /> : <Loading />;
  return (
    <>
      {error instanceof ApiError && error.status > 0 && (
        <Notice>
          This may be out of date: <Message of={error} />
        </Notice>
      )}
      {props.children(data)}
    </>
  );
}
