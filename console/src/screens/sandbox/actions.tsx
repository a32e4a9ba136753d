import { call, path } from "../../api/client";
import type { Envelope, Sandbox, Snapshot } from "../../api/types";
import { go } from "../../state/route";
import { Action, NameField } from "../../ui/action";
import { shortId } from "../../ui/format";
import { escaped } from "../../ui/text";
import { isActive } from "../sandboxes/fleet";

interface Props {
  sandbox: Sandbox;
}

export function stopQuestion({ name, persistent }: Sandbox) {
  const files = persistent
    ? "Its files are saved in a snapshot."
    : "It is not persistent, so the changes to its files are lost.";
  return { title: `Stop ${escaped(name)}?`, body: <p>Its processes end. {files}</p> };
}

function Stop({ sandbox }: Props) {
  const run = async () => {
    await call("POST", path`/v2/sandboxes/sessions/${sandbox.currentSessionId}/stop`);
    return `Stopped ${sandbox.name}.`;
  };
  return <Action label="Stop" run={run} ask={stopQuestion(sandbox)} />;
}

function Resume({ sandbox: { name } }: Props) {
  const run = async () => {
    await call("GET", path`/v2/sandboxes/${name}`, { query: { resume: true }, isSlow: true });
    return `Resumed ${name}.`;
  };
  return <Action label="Resume" tone="primary" run={run} />;
}

function TakeSnapshot({ sandbox }: Props) {
  const run = async () => {
    const route = path`/v2/sandboxes/sessions/${sandbox.currentSessionId}/snapshot`;
    const body = { keepRunning: true };
    const { snapshot } = await call<{ snapshot: Snapshot }>("POST", route, { body });
    return `Made the snapshot ${shortId(snapshot.id)}.`;
  };
  return <Action label="Snapshot" run={run} />;
}

function Fork({ sandbox }: Props) {
  const live = sandbox.status === "running";
  const run = async (fields: FormData) => {
    const route = path`/v2/sandboxes/${sandbox.name}/fork`;
    const made = await call<Envelope>("POST", route, { body: { name: fields.get("name"), live } });
    go(["sandboxes", made.sandbox.name]);
    return `Forked ${sandbox.name} as ${made.sandbox.name}.`;
  };
  const body = (
    <>
      <p>
        The fork has its settings, and its files as they {live ? "are now" : "were last saved"}.
      </p>
      <NameField suggestion={`${sandbox.name}-fork`} />
    </>
  );
  return <Action label="Fork" run={run} ask={{ title: `Fork ${escaped(sandbox.name)}`, body }} />;
}

function Delete({ sandbox }: Props) {
  const run = async () => {
    await call("DELETE", path`/v2/sandboxes/${sandbox.name}`);
    go(["sandboxes"]);
    return `Deleted ${sandbox.name}.`;
  };
  const loss = isActive(sandbox) && "It ends at once, and what is in no snapshot is lost. ";
  const ask = {
    title: `Delete ${escaped(sandbox.name)}?`,
    body: <p>{loss}Its settings are removed, and its snapshots stay until they expire.</p>,
  };
  return <Action label="Delete" tone="danger" run={run} ask={ask} />;
}

export function SandboxActions({ sandbox }: Props) {
  const isRunning = sandbox.status === "running" && !sandbox.sealed;
  return (
    <>
      {!isActive(sandbox) && !sandbox.sealed && <Resume sandbox={sandbox} />}
      {isRunning && <TakeSnapshot sandbox={sandbox} />}
      {!sandbox.sealed && <Fork sandbox={sandbox} />}
      {isRunning && <Stop sandbox={sandbox} />}
      <Delete sandbox={sandbox} />
    </>
  );
}
