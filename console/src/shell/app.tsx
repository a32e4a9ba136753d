import { token } from "../api/client";
import { signIn } from "../state/sign-in";
import { useStore } from "../state/store";
import { dismiss, toasts } from "../state/toasts";
import { Icon } from "../ui/icon";
import { Message } from "../ui/states";
import { Text } from "../ui/text";
import { Frame } from "./frame";
import { SignedOut } from "./signed-out";

function Toasts() {
  return (
    <div class="toasts" role="status">
      {useStore(toasts).map(({ id, content }) => (
        <div key={id} class={content instanceof Error ? "toast bad" : "toast"}>
          <Icon name={content instanceof Error ? "warning" : "check"} />
          <span>{content instanceof Error ? <Message of={content} /> : <Text of={content} />}</span>
          <button class="quiet" aria-label="Dismiss" onClick={() => dismiss(id)}>
            <Icon name="close" />
          </button>
        </div>
      ))}
    </div>
  );
}

/** All that a sign-in shows is beneath Frame, so the sign-in's end takes all of it down. */
export function App() {
  const state = useStore(signIn);
  return (
    <>
      {state.kind === "in" ? (
        <Frame key={token.value} identity={state.identity} />
      ) : (
        <SignedOut state={state} />
      )}
      <Toasts />
    </>
  );
}
