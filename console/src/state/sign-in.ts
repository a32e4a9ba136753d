// Signing in and out. The token stays in this tab's sessionStorage, which no other origin can read.
import { ApiError, asError, call, reachable, refusals, send, token } from "../api/client";
import type { Identity } from "../api/types";
import { SAMPLE_MS } from "./resource";
import { Store, useStore } from "./store";
import { notify } from "./toasts";
import { sleep } from "./visibility";

const ROUTE = "/console/session";
const STORAGE_KEY = "firsthand-token";
const LINK_PREFIX = "#sign-in=";

export type Absence = "never" | "link" | "ended" | "left";

export type SignInState =
  | { kind: "checking" }
  | { kind: "in"; identity: Identity }
  | { kind: "out"; why: Absence }
  | { kind: "failed"; error: Error; retry: () => void };

export const signIn = new Store<SignInState>({ kind: "checking" });

function end(why: Absence): void {
  sessionStorage.removeItem(STORAGE_KEY);
  token.set(null);
  signIn.set({ kind: "out", why });
}

function isRefusal(thrown: unknown): boolean {
  return thrown instanceof ApiError && thrown.status === 401;
}

async function resume(whyNot: Absence): Promise<void> {
  token.set(sessionStorage.getItem(STORAGE_KEY));
  if (!token.value) return end(whyNot);
  try {
    signIn.set({ kind: "in", identity: await call<Identity>("GET", ROUTE) });
    if (whyNot === "link") notify("That link is used or expired. You are still signed in.");
  } catch (thrown) {
    if (isRefusal(thrown)) return;
    signIn.set({ kind: "failed", error: asError(thrown), retry: () => void resume(whyNot) });
  }
}

async function redeem(secret: string): Promise<void> {
  if (!/^[\x21-\x7e]+$/.test(secret)) return resume("link");
  try {
    const reply = await call<Identity & { token: string }>("POST", ROUTE, { bearer: secret });
    const { token: issued, ...identity } = reply;
    sessionStorage.setItem(STORAGE_KEY, issued);
    token.set(issued);
    signIn.set({ kind: "in", identity });
  } catch (thrown) {
    if (isRefusal(thrown)) return resume("link");
    signIn.set({ kind: "failed", error: asError(thrown), retry: () => void redeem(secret) });
  }
}

/** Returns whether the address was a link. Its secret leaves the address before it is sent. */
function takeLink(): boolean {
  if (!location.hash.startsWith(LINK_PREFIX)) return false;
  const secret = location.hash.slice(LINK_PREFIX.length);
  history.replaceState(null, "", `${location.pathname}#/`);
  signIn.set({ kind: "checking" });
  void redeem(secret);
  return true;
}

export function startSignIn(): void {
  refusals.listen(() => end("ended"));
  addEventListener("hashchange", takeLink);
  if (!takeLink()) void resume("never");
}

export async function signOut(): Promise<void> {
  const bearer = token.value ?? "";
  end("left");
  try {
    await send("DELETE", ROUTE, { bearer });
  } catch (thrown) {
    if (!isRefusal(thrown))
      notify("This tab has forgotten the sign-in, but the daemon was not told.");
  }
}

/** Notices an outage or the sign-in's end, even on a screen that asks for nothing else. */
export async function watchSignIn(signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    await call("GET", ROUTE, { signal }).catch(() => signal.aborted || reachable.set(false));
    await sleep(SAMPLE_MS, signal);
  }
}

/** What the sign-in may do. The daemon decides; this only chooses what is shown. */
export function useRights(): { admin: boolean; canAct: boolean } {
  const state = useStore(signIn);
  const identity = state.kind === "in" ? state.identity : undefined;
  return { admin: identity?.admin ?? false, canAct: identity?.readOnly === false };
}
