const MAX_RECORD_CHARS = 4 << 20;

/** Yields a response's records as they arrive, each without its terminator. */
export async function* recordsOf(response: Response, terminator: string): AsyncGenerator<string> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  if (!reader) return;
  let unfinished = "";
  try {
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
      const records = (unfinished + piece.value).split(terminator);
      unfinished = records.pop() ?? "";
      if (unfinished.length > MAX_RECORD_CHARS) throw new Error("A record is too long to show.");
      yield* records;
    }
    if (unfinished) throw new Error("The reply ended in the middle of a record.");
  } finally {
    reader.cancel().catch(() => undefined);
  }
}

/** Yields the objects of an NDJSON response. Empty lines are heartbeats. */
export async function* objectsOf<T>(response: Response): AsyncGenerator<T> {
  for await (const line of recordsOf(response, "\n")) {
    if (line) yield JSON.parse(line) as T;
  }
}
