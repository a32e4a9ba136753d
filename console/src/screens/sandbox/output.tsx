// A command's output, followed until it ends.
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { asError, send } from "../../api/client";
import { objectsOf } from "../../api/records";
import type { OutputLine } from "../../api/types";
import { whileVisible } from "../../state/visibility";
import { count } from "../../ui/format";
import { Guest } from "../../ui/guest";
import { Message, Notice } from "../../ui/states";
import { Text } from "../../ui/text";
import { MAX_CHARS, Tail, type Piece } from "./tail";

const DRAW_EVERY_MS = 150;
const NEAR_THE_END_PX = 24;

interface Seen {
  pieces: Piece[];
  isCut: boolean;
  isOver: boolean;
  error?: Error;
}

async function follow(route: string, signal: AbortSignal, show: (seen: Seen) => void) {
  const tail = new Tail();
  let timer: number | undefined;
  let error: Error | undefined;
  const draw = (isOver: boolean) => {
    clearTimeout(timer);
    timer = undefined;
    tail.trim();
    if (!signal.aborted) show({ pieces: [...tail.pieces], isCut: tail.isCut, isOver, error });
  };
  try {
    for await (const line of objectsOf<OutputLine>(await send("GET", route, { signal }))) {
      if (line.stream === "error") throw new Error(line.data.message);
      tail.add(line.stream, line.data);
      timer ??= setTimeout(() => draw(false), DRAW_EVERY_MS);
    }
  } catch (thrown) {
    error = asError(thrown);
  }
  draw(true);
}

function Stretch({ stream, text }: Omit<Piece, "id">) {
  return useMemo(
    () => (
      <span class={stream}>
        <Text of={text} lines />
      </span>
    ),
    [stream, text],
  );
}

export function Output({ route, onEnd }: { route: string; onEnd: () => void }) {
  const [seen, setSeen] = useState<Seen>({ pieces: [], isCut: false, isOver: false });
  const [isAtEnd, setAtEnd] = useState(true);
  const view = useRef<HTMLPreElement>(null);
  const { pieces, isCut, isOver, error } = seen;
  const scrollToEnd = () => view.current?.scrollTo(0, view.current.scrollHeight);

  useEffect(() => {
    if (isOver) return onEnd();
    return whileVisible((signal) => follow(route, signal, setSeen));
  }, [route, isOver]);
  useLayoutEffect(() => {
    if (isAtEnd) scrollToEnd();
  }, [seen]);

  const retry = () => setSeen({ ...seen, isOver: false, error: undefined });
  const tools = (
    <>
      {!isAtEnd && <button onClick={scrollToEnd}>Go to the end</button>}
      {!isOver && <span class="status good">following</span>}
    </>
  );
  return (
    <>
      {error && (
        <Notice tone="bad">
          The output broke off: <Message of={error} /> <button onClick={retry}>Try again</button>
        </Notice>
      )}
      <Guest panel="Output" tools={tools}>
        {isCut && (
          <p class="muted padded cut">
            Only the end is shown, up to {count(MAX_CHARS)} characters. <code>firsthand logs</code>{" "}
            prints it all.
          </p>
        )}
        <pre
          class="output"
          ref={view}
          tabIndex={0}
          data-empty={isOver ? "No output." : "No output yet."}
          onScroll={({ currentTarget: it }) =>
            setAtEnd(it.scrollHeight - it.scrollTop - it.clientHeight < NEAR_THE_END_PX)
          }
        >
          {pieces.map(({ id, stream, text }) => (
            <Stretch key={id} stream={stream} text={text} />
          ))}
        </pre>
      </Guest>
    </>
  );
}
