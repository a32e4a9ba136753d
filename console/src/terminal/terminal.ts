// A shell in xterm.js: the one place where a guest's escape codes are obeyed, and only to draw.
import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import type { Labelled } from "../api/types";
import { strictDocument } from "./strict-styles";

const BEST_SHELL = "command -v bash >/dev/null && exec bash || exec sh";
const SCROLLBACK_LINES = 5000;
/** A browser cannot slow a WebSocket down, so output is dropped while this much waits to be drawn. */
const MAX_UNDRAWN_BYTES = 4 << 20;
const MAX_MESSAGE_BYTES = 64 << 10;
/** The operating system commands that set a title (0 to 2), make a link or use the clipboard. */
const IGNORED_COMMANDS = [0, 1, 2, 8, 52];

export interface Exit extends Labelled {
  code: number;
}

export interface Options {
  url: URL;
  parent: HTMLElement;
  /** Hangs up, and removes the terminal. */
  signal: AbortSignal;
  /** The person has asked to move the focus out. */
  onLeave: () => void;
  /** Has no exit if the connection was lost. */
  onEnd: (exit?: Exit) => void;
}

function drawTerminal({ parent, signal, onLeave }: Options): Terminal {
  const style = getComputedStyle(parent);
  const terminal = new Terminal({
    documentOverride: strictDocument,
    fontFamily: style.fontFamily,
    fontSize: 13,
    lineHeight: 1.2,
    scrollback: SCROLLBACK_LINES,
    theme: { background: style.getPropertyValue("--terminal").trim(), foreground: "#e3e8ee" },
  });
  for (const command of IGNORED_COMMANDS) terminal.parser.registerOscHandler(command, () => true);
  terminal.attachCustomKeyEventHandler((event) => {
    const leaves = event.ctrlKey && event.key === "]";
    if (leaves) onLeave();
    return !leaves;
  });

  const fit = new FitAddon();
  const resizes = new ResizeObserver(() => parent.clientWidth > 0 && fit.fit());
  terminal.loadAddon(fit);
  terminal.open(parent);
  fit.fit();
  resizes.observe(parent);
  signal.addEventListener("abort", () => {
    resizes.disconnect();
    terminal.dispose();
  });
  return terminal;
}

function forwardInput(terminal: Terminal, socket: WebSocket): void {
  const send = (message: string | Uint8Array) =>
    socket.readyState === WebSocket.OPEN && socket.send(message);
  const type = (bytes: Uint8Array) => {
    for (let at = 0; at < bytes.length; at += MAX_MESSAGE_BYTES) {
      send(bytes.subarray(at, at + MAX_MESSAGE_BYTES));
    }
  };
  const { cols, rows } = terminal;
  send(JSON.stringify({ type: "start", command: "sh", args: ["-c", BEST_SHELL], cols, rows }));
  terminal.onResize((size) => send(JSON.stringify({ type: "resize", ...size })));
  terminal.onData((text) => type(new TextEncoder().encode(text)));
  terminal.onBinary((text) => type(Uint8Array.from(text, (it) => it.charCodeAt(0))));
  terminal.focus();
}

function boundedWriter(terminal: Terminal): (bytes: Uint8Array) => void {
  let undrawn = 0;
  return (bytes) => {
    if (undrawn > MAX_UNDRAWN_BYTES) return;
    undrawn += bytes.length;
    terminal.write(bytes, () => (undrawn -= bytes.length));
    if (undrawn > MAX_UNDRAWN_BYTES)
      terminal.write("\r\n[output came too fast, and is skipped]\r\n");
  };
}

export function openTerminal(options: Options): void {
  const { url, signal, onEnd } = options;
  const terminal = drawTerminal(options);
  const write = boundedWriter(terminal);
  const socket = new WebSocket(url);
  let exit: Exit | undefined;
  const receive = ({ data }: MessageEvent<string | ArrayBuffer>) => {
    if (typeof data === "string") exit = JSON.parse(data) as Exit;
    else write(new Uint8Array(data));
  };
  socket.binaryType = "arraybuffer";
  socket.addEventListener("open", () => forwardInput(terminal, socket), { signal });
  socket.addEventListener("message", receive, { signal });
  socket.addEventListener("close", () => onEnd(exit), { signal });
  signal.addEventListener("abort", () => socket.close());
}
