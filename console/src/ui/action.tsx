// The buttons that change something. A read-only sign-in is shown none of them.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { asError } from "../api/client";
import { changes } from "../state/changes";
import { useRights } from "../state/sign-in";
import { notify } from "../state/toasts";
import { Dialog } from "./dialog";
import { Message, Notice } from "./states";

interface Props {
  label: string;
  tone?: "primary" | "danger";
  /** Does it, with the dialog's fields if there is one, and returns the news. */
  run: (fields: FormData) => Promise<string>;
  /** A dialog to confirm it in. */
  ask?: { title: ComponentChildren; body: ComponentChildren };
}

export function Action({ label, tone, run, ask }: Props) {
  const [isAsking, setAsking] = useState(false);
  const [isBusy, setBusy] = useState(false);
  const [error, setError] = useState<Error>();
  if (!useRights().canAct) return null;

  const act = async (form?: HTMLFormElement) => {
    if (isBusy) return;
    setBusy(true);
    setError(undefined);
    try {
      notify(await run(new FormData(form)));
      setAsking(false);
    } catch (thrown) {
      (form?.isConnected ? setError : notify)(asError(thrown));
    }
    setBusy(false);
    changes.send("anything");
  };
  const close = () => {
    setAsking(false);
    setError(undefined);
  };

  return (
    <>
      <button class={tone} aria-busy={isBusy} onClick={() => (ask ? setAsking(true) : void act())}>
        {label}
      </button>
      {ask && isAsking && (
        <Dialog title={ask.title} onClose={close}>
          <form
            onSubmit={(event) => {
              event.preventDefault();
              void act(event.currentTarget);
            }}
          >
            {ask.body}
            {error && (
              <Notice tone="bad">
                <Message of={error} />
              </Notice>
            )}
            <div class="actions">
              <button type="button" onClick={close}>
                Cancel
              </button>
              <button class={tone === "danger" ? "primary danger" : "primary"} aria-busy={isBusy}>
                {label}
              </button>
            </div>
          </form>
        </Dialog>
      )}
    </>
  );
}

export function NameField({ suggestion }: { suggestion: string }) {
  return (
    <label class="field">
      Name of the new sandbox
      <input
        name="name"
        required
        pattern="[A-Za-z0-9_\-]{1,128}"
        title="Up to 128 letters, digits, hyphens and underscores"
        autocomplete="off"
        spellcheck={false}
        defaultValue={suggestion.slice(0, 128)}
        onFocus={(event) => event.currentTarget.select()}
      />
    </label>
  );
}
