import { useEffect } from "preact/hooks";
import type { Absence, SessionState } from "../state/session";
import { Failure, Loading } from "../ui/states";

const WORDS: Record<Absence, [string, string]> = {
  never: ["Sign in with a link", "The console has no password. Each tab signs in with a link."],
  link: ["This link no longer works", "A link works once, and for five minutes."],
  ended: ["Your session has ended", "It has expired, or its token was revoked."],
  left: ["You are signed out", "The session is over."],
};

export function SignedOut({ state }: { state: Exclude<SessionState, { kind: "in" }> }) {
  useEffect(() => {
    document.title = "Firsthand";
  }, []);
  return (
    <main class="signed-out">
      {state.kind === "checking" && <Loading />}
      {state.kind === "failed" && <Failure error={state.error} retry={state.retry} />}
      {state.kind === "out" && (
        <div class="empty">
          <img src="icon.svg" alt="Firsthand" width="44" height="44" />
          <h1>{WORDS[state.why][0]}</h1>
          <p>{WORDS[state.why][1]} This command prints a new link:</p>
          <code class="command">firsthand console</code>
        </div>
      )}
    </main>
  );
}
