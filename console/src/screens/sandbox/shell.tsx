// The Terminal tab. It stays mounted behind the sandbox's other tabs, so that a shell survives them.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { asError, call, path } from "../../api/client";
import type { Session } from "../../api/types";
import type * as TerminalBundle from "../../terminal/terminal";
import { Guest, Reported } from "../../ui/guest";
import { Empty, Message, Notice } from "../../ui/states";

type Ending = TerminalBundle.Exit | Error;

async function connect(id: string, options: Omit<TerminalBundle.Options, "url">) {
  const route = path`/v2/sandboxes/sessions/${id}/interactive`;
  const [{ openTerminal }, { token }] = await Promise.all([
    import(new URL("terminal.js", import.meta.url).href) as Promise<typeof TerminalBundle>,
    call<{ token: string }>("POST", route, { signal: options.signal }),
  ]);
  // The reply's own URL may name another origin, to which the policy allows no connection.
  const url = new URL(`${route}/socket`, location.origin.replace(/^http/, "ws"));
  url.searchParams.set("token", token);
  if (!options.signal.aborted) openTerminal({ ...options, url });
}

function Connection({ id, reopen, close }: { id: string; reopen: () => void; close: () => void }) {
  const [ending, setEnding] = useState<Ending>();
  const screen = useRef<HTMLDivElement>(null);
  const exit = useRef<HTMLButtonElement>(null);

  // A layout effect is undone at once when the component goes, even in a hidden tab.
  useLayoutEffect(() => {
    if (!screen.current) return;
    const controller = new AbortController();
    connect(id, {
      parent: screen.current,
      signal: controller.signal,
      onLeave: () => exit.current?.focus(),
      onEnd: (how) => setEnding(how ?? new Error("The connection to the shell was lost.")),
    }).catch((thrown) => setEnding(asError(thrown)));
    return () => controller.abort();
  }, []);

  const tools = (
    <>
      {ending && !(ending instanceof Error) && (
        <Reported by={ending} field="code">
          exit {ending.code}
        </Reported>
      )}
      {ending ? (
        <button onClick={reopen}>New shell</button>
      ) : (
        <span class="muted wide">
          <kbd>Ctrl</kbd> <kbd>]</kbd> leaves the terminal
        </span>
      )}
      <button ref={exit} onClick={close}>
        Close
      </button>
    </>
  );
  return (
    <>
      {ending instanceof Error && (
        <Notice tone="bad">
          <Message of={ending} />
        </Notice>
      )}
      <Guest panel="Terminal" tools={tools}>
        <div class="terminal-frame">
          <div ref={screen} />
        </div>
      </Guest>
    </>
  );
}

export function Shell({ session, isShown }: { session: Session; isShown: boolean }) {
  const [opened, setOpened] = useState(0);
  const open = () => setOpened(opened + 1);
  if (opened > 0) {
    return (
      <div class="stack" hidden={!isShown}>
        <Connection key={opened} id={session.id} reopen={open} close={() => setOpened(0)} />
      </div>
    );
  }
  if (!isShown) return null;
  if (session.status !== "running") {
    return (
      <Empty icon="prompt" title="The sandbox is not running">
        Resume it to open a shell.
      </Empty>
    );
  }
  const action = (
    <button class="primary" onClick={open}>
      Open a shell
    </button>
  );
  return (
    <Empty icon="prompt" title="Terminal" action={action}>
      The shell runs as the image's user, and ends when you leave this sandbox's page.
    </Empty>
  );
}
