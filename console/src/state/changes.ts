// What tells the screens that their data is out of date.
import { reachable, send } from "../api/client";
import { objectsOf } from "../api/records";
import type { LifecycleEvent } from "../api/types";
import { Channel } from "./store";
import { sleep } from "./visibility";

const RECONNECT_MS = 3000;

/** "anything" follows an action of the console's own, and any gap in the events. */
export const changes = new Channel<LifecycleEvent | "anything">();

reachable.listen((isBack) => isBack && changes.send("anything"));

export async function followEvents(signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    try {
      const response = await send("GET", "/v1/events", { query: { follow: true }, signal });
      changes.send("anything");
      for await (const event of objectsOf<LifecycleEvent>(response)) changes.send(event);
    } catch {
      // The sign-in's own check reports an outage, and lists also poll, slowly.
    }
    await sleep(RECONNECT_MS, signal);
  }
}
