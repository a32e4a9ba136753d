/**
 * Runs cells of JavaScript or TypeScript. Its arguments are the descriptors of pipe_kernels.py.
 *
 * V8's inspector evaluates each cell as a browser's console would: with top-level await, and with
 * `let` and `const` that later cells can see and declare again.
 */
import { Buffer } from "node:buffer";
import console from "node:console";
import { readFileSync, writeSync } from "node:fs";
import { Session } from "node:inspector/promises";
import module from "node:module";
import { Socket } from "node:net";
import process from "node:process";
import { createInterface } from "node:readline";
import { inspect } from "node:util";
import { promiseHooks } from "node:v8";
import vm from "node:vm";

/** @typedef {{code: string, language: string, variables: Record<string, string>}} Cell */
/** @typedef {import("node:inspector").Runtime.EvaluateReturnType} Evaluated */

const MAX_JSON_LENGTH = 1_000_000;
const HELD_PROMISES = 4;
const IMPORT = /^import\s*(?:([\w$\s,{}*]+?)\s*from\s*)?(["'][^"'\n]+["'])/gm;
const [requestsFd, eventsFd] = process.argv.slice(2).map(Number);
const session = new Session();
/** @type {unknown[]} The way by which a value of the inspector's becomes one of ours. */
const values = [];
/** @type {Set<Promise<unknown>[]>} For each cell that the inspector has not yet answered. */
const heldPromises = new Set();

/** @type {(reason: Error) => void} */
let abandonCell = () => {};

/** @param {object} event */
function report(event) {
  const line = Buffer.from(`${JSON.stringify(event)}\n`);
  for (let written = 0; written < line.length;) written += writeSync(eventsFd, line, written);
}

/** @param {string} code */
function parses(code) {
  try {
    return Boolean(new vm.Script(`async () => {${code}\n}`));
  } catch {
    return false;
  }
}

/** @param {string | undefined} clause @param {string} source */
function rewriteStatement(clause, source) {
  const loaded = `await _import(${source})`;
  const parts = clause?.match(/{[^}]*}|\*\s*as\s+[\w$]+|[\w$]+/g) ?? ["{}"];
  const patterns = parts.map((part) => {
    if (part.startsWith("{")) return part.replaceAll(/\s+as\s+/g, ": ");
    return part.startsWith("*") ? part.replace(/\*\s*as\s+/, "") : `{ default: ${part} }`;
  });
  return `const ${patterns.map((pattern) => `${pattern} = ${loaded}`).join(", ")}`;
}

/**
 * A script cannot have import statements, so they become calls. One is rewritten only if the code
 * before it is whole, which leaves those in a template string or a comment as they are.
 * @param {string} code
 */
function rewriteImportStatements(code) {
  let done = "";
  let end = 0;
  for (const match of code.matchAll(IMPORT)) {
    done += code.slice(end, match.index);
    done += parses(done) ? rewriteStatement(match[1], match[2]) : match[0];
    end = match.index + match[0].length;
  }
  return done + code.slice(end);
}

/**
 * Node gives the inspector's scripts no import(). The word is a call where an expression could
 * stand and a stray character could not, which rules out strings, comments and methods.
 * @param {string} code
 */
function rewriteImportCalls(code) {
  return code.replaceAll(/\bimport(?=\s*\()/g, (word, /** @type {number} */ at) => {
    /** @param {string} text */
    const fits = (text) => parses(code.slice(0, at) + text + code.slice(at + word.length));
    return fits("new class {}") && !fits("@") ? "_import" : word;
  });
}

/** @param {import("node:inspector").Runtime.RemoteObject} remote @returns {Promise<unknown>} */
async function localValue(remote) {
  const global = await session.post("Runtime.evaluate", {
    expression: "globalThis",
    objectGroup: "cell",
  });
  await session.post("Runtime.callFunctionOn", {
    objectId: global.result.objectId,
    functionDeclaration: "function (value) { this._values.push(value); }",
    arguments: [remote.objectId ? { objectId: remote.objectId } : remote],
  });
  return values.pop();
}

/**
 * The inspector holds a cell's promise weakly, and collecting that before the inspector has
 * answered crashes Node. So the first promises that are made, that one among them, are held until
 * then. For an interrupted cell, that may be for ever.
 * @param {import("node:inspector").Runtime.EvaluateParameterType} request
 * @returns {Promise<Evaluated>}
 */
function postAndHold(request) {
  /** @type {Promise<unknown>[]} */
  const held = [];
  heldPromises.add(held);
  const stop = /** @type {() => void} */ (
    promiseHooks.onInit((promise) => {
      if (held.push(promise) === HELD_PROMISES) stop();
    })
  );
  return session.post("Runtime.evaluate", request).finally(() => heldPromises.delete(held));
}

/** @param {Cell} cell */
async function evaluate({ code, language }) {
  if (language === "typescript") code = module.stripTypeScriptTypes(code);
  const expression = rewriteImportCalls(rewriteImportStatements(code));
  const request = { expression, replMode: true, objectGroup: "cell" };
  // Only a script of `vm` can be interrupted while it computes, so the call is made from one.
  const post = () => {
    report({ type: "begun" });
    return postAndHold(request);
  };
  /** @type {unknown} */
  const reply = vm.runInContext("post()", Object.assign(caller, { post }), { breakOnSigint: true });
  const { result, exceptionDetails } = await /** @type {Promise<Evaluated>} */ (reply);
  const value = await localValue(exceptionDetails?.exception ?? result);
  if (exceptionDetails) throw value;
  return value;
}

/** @param {unknown} value @returns {unknown} */
function asJson(value) {
  if (!Array.isArray(value) && value?.constructor !== Object) return undefined;
  try {
    const text = JSON.stringify(value);
    return text.length <= MAX_JSON_LENGTH ? JSON.parse(text) : undefined;
  } catch {
    return undefined; // It has a cycle or a BigInt.
  }
}

/** @param {unknown} thrown */
function describeError(thrown) {
  const isError = thrown instanceof Error;
  const value = isError ? String(thrown.message) : inspect(thrown);
  const traceback = inspect(thrown).replaceAll(
    /\n +at .*(node:|javascript_kernel|evalmachine).*/g,
    "",
  );
  return { type: "error", name: isError ? String(thrown.name) : "Error", value, traceback };
}

/** @param {Record<string, string | undefined>} variables @returns Their earlier values. */
function setVariables(variables) {
  const earlier = Object.fromEntries(
    Object.keys(variables).map((name) => [name, process.env[name]]),
  );
  for (const [name, value] of Object.entries(variables)) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
  return earlier;
}

/** @param {Cell} cell */
async function run(cell) {
  const earlier = setVariables(cell.variables);
  try {
    /** @type {Promise<never>} */
    const interrupted = new Promise((_, reject) => (abandonCell = reject));
    const value = await Promise.race([evaluate(cell), interrupted]);
    const text = typeof value === "string" ? value : inspect(value);
    if (value !== undefined)
      report({ type: "result", is_main_result: true, text, json: asJson(value) });
  } catch (thrown) {
    report(describeError(thrown));
  }
  setVariables(earlier);
  await session.post("Runtime.releaseObjectGroup", { objectGroup: "cell" });
  for (const stream of [process.stdout, process.stderr]) {
    if (stream.writableLength) await new Promise((resolve) => stream.write("", resolve));
  }
  report({ type: "done" });
}

// Modules are looked up from the context's directory, as for a script that lies there.
const filename = `${process.cwd()}/[cell]`;
const importModuleDynamically = vm.constants.USE_MAIN_CONTEXT_DEFAULT_LOADER;
const caller = vm.createContext();
Object.assign(globalThis, { require: module.createRequire(filename), _values: values });
vm.runInThisContext("globalThis._import = (name) => import(name)", {
  filename,
  importModuleDynamically,
});

session.connect();
process.on("SIGINT", () => abandonCell(new Error("The cell was interrupted")));
process.on("uncaughtException", (error) => console.error(error));
for await (const path of createInterface(new Socket({ fd: requestsFd, writable: false }))) {
  /** @type {unknown} */
  const cell = JSON.parse(readFileSync(path, "utf8"));
  await run(/** @type {Cell} */ (cell));
}
