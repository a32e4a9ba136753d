import { call, get } from "../../api/client";
import { download } from "../../api/download";
import type { Attestation } from "../../api/types";
import { useResource } from "../../state/resource";
import { useTask } from "../../state/task";
import { notify } from "../../state/toasts";
import { plural } from "../../ui/format";
import { Icon } from "../../ui/icon";
import { Card, Facts } from "../../ui/page";
import { Loaded, Message, Notice } from "../../ui/states";
import { Text } from "../../ui/text";
import { Code } from "../../ui/values";

function statementOf({ payload }: Attestation): string {
  const bytes = Uint8Array.from(atob(payload), (character) => character.charCodeAt(0));
  return JSON.stringify(JSON.parse(new TextDecoder().decode(bytes)), null, 2);
}

export function SignedRecord({ route, id }: { route: string; id: string }) {
  const source = `${route}/attestation`;
  const record = useResource(source, (signal) => get<Attestation>(source, signal));
  const { isBusy, result, error, start } = useTask<{ blocks: number }>();
  const verify = () => start((signal) => call("POST", `${route}/verify`, { signal }));
  const aside = (
    <span class="actions">
      <button aria-busy={isBusy} onClick={verify}>
        Verify
      </button>
      <button onClick={() => void download(source, `${id}.json`).catch(notify)}>Download</button>
    </span>
  );
  const draw = (attestation: Attestation) => (
    <>
      <Facts of={{ "Signing key": <Code of={attestation.signatures[0]?.keyid ?? ""} /> }} />
      <details>
        <summary>The statement that is signed</summary>
        <pre class="statement" tabIndex={0}>
          <Text of={statementOf(attestation)} lines />
        </pre>
      </details>
    </>
  );
  return (
    <Card title="Signed record" aside={aside}>
      {result && (
        <p class="notice good" role="status">
          <Icon name="check" />
          <span>
            Verified: the host has checked the signature and {plural(result.blocks, "block")}.
          </span>
        </p>
      )}
      {error && (
        <Notice tone="bad">
          Not verified: <Message of={error} />
        </Notice>
      )}
      <Loaded from={record}>{draw}</Loaded>
    </Card>
  );
}
