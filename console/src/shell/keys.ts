// The keyboard's shortcuts. None of them changes anything, and none applies while typing.
import { go } from "../state/route";
import { partOf, type Section } from "./sections";

const STEPS: Record<string, number> = { j: 1, k: -1, ArrowDown: 1, ArrowUp: -1 };

/** Moves the focus to the first link of the next or the previous row that has one. */
function moveThroughRows(step: number): void {
  const rows = [...document.querySelectorAll("main [data-row]:has(a)")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[at < 0 ? 0 : at + step]?.querySelector("a")?.focus();
}

/** Returns whether the key was for a search box, which leads down to the rows. */
function handleInSearch(key: string, target: Element): boolean {
  if (!target.matches("input[type=search]") || !["ArrowDown", "Enter"].includes(key)) return false;
  moveThroughRows(1);
  return true;
}

export function listenForKeys(sections: Section[], showHelp: () => void): () => void {
  let previous = "";

  function handle(key: string, target: Element): boolean {
    const section = previous === "g" && sections.find((candidate) => candidate.key === key);
    const step = STEPS[key];
    previous = key;
    if (section) go([partOf(section)]);
    else if (key === "?") showHelp();
    else if (key === "/") document.querySelector<HTMLElement>("input[type=search]")?.focus();
    else if (step && (key.length === 1 || target.closest("[data-row]"))) moveThroughRows(step);
    else return false;
    return true;
  }

  function onKey(event: KeyboardEvent): void {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || !(target instanceof Element)) return;
    const isTyping = target.closest("input, textarea, select, dialog");
    if (isTyping ? handleInSearch(key, target) : handle(key, target)) event.preventDefault();
  }

  addEventListener("keydown", onKey);
  return () => removeEventListener("keydown", onKey);
}
