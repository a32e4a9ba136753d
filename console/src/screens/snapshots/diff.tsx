// What differs between two disks. A guest reads them, so the list is its word.
import { send, type List, type Query } from "../../api/client";
import { recordsOf } from "../../api/records";
import type { Snapshot } from "../../api/types";
import { useTask } from "../../state/task";
import { count, plural } from "../../ui/format";
import { Guest } from "../../ui/guest";
import { Card } from "../../ui/page";
import { Message, Notice } from "../../ui/states";
import { Text } from "../../ui/text";

const MAX_CHANGES = 2000;
const MAX_RECORD_CHARS = 4097;
const KINDS: Record<string, string> = { A: "added", D: "deleted", M: "modified" };

interface Change {
  kind: string;
  path: string;
}

async function loadChanges(route: string, query: Query, signal: AbortSignal) {
  const items: Change[] = [];
  const response = await send("GET", `${route}/diff`, { query, signal, isSlow: true });
  for await (const record of recordsOf(response, "\0")) {
    const kind = KINDS[record.charAt(0)];
    if (!kind || record[1] !== " " || record.length > MAX_RECORD_CHARS) {
      throw new Error("The guest's list of changes is malformed.");
    }
    if (items.length === MAX_CHANGES) return { items, more: true };
    items.push({ kind, path: record.slice(2) });
  }
  return { items, more: false };
}

function Changes({ items, more }: List<Change>) {
  const summary = more ? `The first ${count(items.length)}` : plural(items.length, "change");
  return (
    <Guest panel="Changed files" tools={<span class="muted">{summary}</span>}>
      <ul class="changes" tabIndex={0} data-empty="The disks have the same files there.">
        {items.map(({ kind, path }, index) => (
          <li key={index}>
            <span class={kind}>{kind}</span> <Text of={path} />
          </li>
        ))}
      </ul>
    </Guest>
  );
}

export function Diff({ route, snapshot }: { route: string; snapshot: Snapshot }) {
  const { isBusy, result, error, start } = useTask<List<Change>>();
  const compare = (form: HTMLFormElement) => {
    const query = Object.fromEntries(new FormData(form)) as Query;
    start((signal) => loadChanges(route, query, signal));
  };
  return (
    <Card title="Diff">
      <form
        class="toolbar fields"
        onSubmit={(event) => {
          event.preventDefault();
          compare(event.currentTarget);
        }}
      >
        <label class="field">
          Against
          <input
            name="from"
            placeholder={snapshot.parentId ? "its parent" : "its image"}
            title='The id of a snapshot, or "image"'
            spellcheck={false}
          />
        </label>
        <label class="field">
          Beneath
          <input name="path" placeholder="/" spellcheck={false} />
        </label>
        <button aria-busy={isBusy}>Compare</button>
      </form>
      {error && (
        <Notice tone="bad">
          <Message of={error} />
        </Notice>
      )}
      {result && <Changes {...result} />}
    </Card>
  );
}
