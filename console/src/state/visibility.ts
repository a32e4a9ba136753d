import { Store } from "./store";

/** Whether the tab can be seen. Nothing polls or follows while it cannot. */
export const visible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => visible.set(!document.hidden));

/** Runs a job each time the tab is shown, and aborts it when the tab is hidden. */
export function whileVisible(job: (signal: AbortSignal) => Promise<void>): () => void {
  let controller: AbortController | undefined;
  const update = (shown: boolean) => {
    controller?.abort();
    if (!shown) return;
    controller = new AbortController();
    void job(controller.signal);
  };
  const stopListening = visible.listen(update);
  update(visible.value);
  return () => {
    stopListening();
    update(false);
  };
}

/** Ends early, and quietly, when the signal aborts. */
export function sleep(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", wake);
  });
}
