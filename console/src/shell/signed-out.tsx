import { useEffect } from "preact/hooks";
import type { Absence, SignInState } from "../state/sign-in";
import { Failure, Loading } from "../ui/states";

const WORDS: Record<Absence, [string, string]> = {
  never: ["Sign in with a link", "The console has no password. Each tab signs in with a link."],
  link: ["This link no longer works", "A link works once, and for five minutes."],
  ended: ["Your sign-in has ended", "It has expired, or was revoked."],
  left: ["You are signed out", "This tab has forgotten its token."],
};

export function SignedOut({ state }: { state: Exclude<SignInState, { kind: "in" }> }) {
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
          <p class="legend">
            For all projects and hosts, add <code>--admin</code>.
          </p>
        </div>
      )}
    </main>
  );
}
