import { useLayoutEffect, useState } from "preact/hooks";

/** Tells its listeners of each value that is sent. */
export class Channel<T> {
  private readonly listeners = new Set<(value: T) => void>();

  /** Returns the function that stops the listening. */
  listen(listener: (value: T) => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  send(value: T): void {
    for (const listener of [...this.listeners]) listener(value);
  }
}

/** A value that lives outside the components, which draw again when it changes. */
export class Store<T> extends Channel<T> {
  constructor(public value: T) {
    super();
  }

  set(value: T): void {
    if (value === this.value) return;
    this.value = value;
    this.send(value);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, setSeen] = useState(store.value);
  useLayoutEffect(() => {
    setSeen(store.value);
    return store.listen(setSeen);
  }, [store]);
  return store.value;
}
