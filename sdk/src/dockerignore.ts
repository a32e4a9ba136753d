/** A .dockerignore file, by Docker's rules. */

interface Rule {
  isException: boolean;
  /** One for each part of a path; null stands for `**`. */
  parts: (RegExp | null)[];
}

const escape = (character: string) => `\\u{${character.codePointAt(0)?.toString(16)}}`;

function translate(token: string): string {
  if (token === "*") return ".*";
  if (token === "?") return ".";
  if (token.length < 3 || !token.startsWith("[")) return escape(token.replace(/^\\(?=.)/su, ""));
  const negation = /^\[[!^]/.test(token) ? "^" : "";
  const members = token.slice(1 + negation.length, -1);
  return `[${negation}${members.replace(/\\(.)|[^-]/gsu, (all, inner?: string) => escape(inner ?? all))}]`;
}

const compile = (part: string) =>
  new RegExp(`^${part.replace(/\[(?:\\.|[^\]])+\]|\\.|./gsu, translate)}$`, "su");

function parseRule(line: string): Rule {
  const isException = line.startsWith("!");
  const parts: Rule["parts"] = [];
  for (const part of line.slice(Number(isException)).trim().split("/")) {
    if (part === ".." && parts.length) parts.pop();
    else if (part === "**") parts.push(null);
    else if (part.startsWith("**")) parts.push(null, compile(part.slice(1)));
    else if (part && part !== ".") parts.push(compile(part));
  }
  return { isException, parts };
}

/** Whether the pattern matches the path, or a directory above it. */
function matchesStart([part, ...rest]: Rule["parts"], names: string[]): boolean {
  if (part === undefined) return true;
  if (part === null) return names.some((_, skipped) => matchesStart(rest, names.slice(skipped)));
  return names[0] !== undefined && part.test(names[0]) && matchesStart(rest, names.slice(1));
}

function mayMatchBeneath([part, ...rest]: Rule["parts"], [name, ...below]: string[]): boolean {
  if (part === undefined) return false;
  return part === null || name === undefined || (part.test(name) && mayMatchBeneath(rest, below));
}

export class IgnoreRules {
  readonly #rules: Rule[];

  constructor(text: string) {
    const lines = text.split(/[\r\n]/).filter((line) => !line.startsWith("#"));
    this.#rules = lines.map((line) => parseRule(line.trim())).filter((rule) => rule.parts.length);
  }

  /** The last rule that matches decides. */
  excludes(path: string): boolean {
    const names = path.split("/");
    const last = this.#rules.filter((rule) => matchesStart(rule.parts, names)).pop();
    return last ? !last.isException : false;
  }

  /** Whether an exception could bring back something beneath a directory that is left out. */
  reachInto(directory: string): boolean {
    const names = directory.split("/");
    return this.#rules.some((rule) => rule.isException && mayMatchBeneath(rule.parts, names));
  }
}
