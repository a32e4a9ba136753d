import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { asError } from "../api/client";

export interface Task<T> {
  isBusy: boolean;
  result?: T;
  error?: Error;
  /** Abandons any run that is under way. */
  start: (job: (signal: AbortSignal) => Promise<T>) => void;
}

/** A read that is too costly to make unasked. It is abandoned when its component goes. */
export function useTask<T>(): Task<T> {
  const [state, setState] = useState<Omit<Task<T>, "start">>({ isBusy: false });
  const running = useRef<AbortController>(null);
  useLayoutEffect(() => () => running.current?.abort(), []);

  const start: Task<T>["start"] = (job) => {
    running.current?.abort();
    const { signal } = (running.current = new AbortController());
    const finish = (outcome: object) => signal.aborted || setState({ isBusy: false, ...outcome });
    setState({ isBusy: true });
    job(signal).then(
      (result) => finish({ result }),
      (thrown) => finish({ error: asError(thrown) }),
    );
  };
  return { ...state, start };
}
