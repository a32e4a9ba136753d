import { token } from "../api/client";
import { Store } from "./store";

const SHOWN_MS = 5000;
const MAX_SHOWN = 3;

export interface Toast {
  id: number;
  content: string | Error;
}

export const toasts = new Store<Toast[]>([]);
token.listen(() => toasts.set([]));
let lastId = 0;

export function dismiss(id: number): void {
  toasts.set(toasts.value.filter((toast) => toast.id !== id));
}

/** News goes away by itself. An error stays until it is dismissed. */
export function notify(content: string | Error): void {
  const id = ++lastId;
  toasts.set([...toasts.value, { id, content }].slice(-MAX_SHOWN));
  if (typeof content === "string") setTimeout(() => dismiss(id), SHOWN_MS);
}
