/** Notes which public methods were called, going by the packages' own type declarations. */
import { readFileSync } from "node:fs";

import * as interpreter from "@e2b/code-interpreter";
import * as e2b from "e2b";

type Methods = Record<string, (...args: unknown[]) => unknown>;
type Class = Methods & { prototype: Methods };

const CLASS = /^(?:export )?declare (?:abstract )?class (\w+).*?^}/gms;
const PUBLIC_METHOD = /^ {2}(static )?(?!constructor)(\w+)[(<]/gm;

/** By class, the labels of its methods: Class.method if static, and else Class#method. */
function declared(packageName: string): Map<string, Set<string>> {
  const file = new URL(import.meta.resolve(packageName).replace(/\.m?js$/, ".d.ts"));
  const classes = [...readFileSync(file, "utf8").matchAll(CLASS)].map(([body, name]) => {
    const methods = [...body.matchAll(PUBLIC_METHOD)];
    const labels = methods.map(([, isStatic, method]) => name + (isStatic ? "." : "#") + method);
    return [name, new Set(labels)] as const;
  });
  return new Map(classes);
}

/** The methods not yet called. It shrinks as they are. */
export const uncalled = new Set<string>();

function watchPackage(packageName: string, exported: object): void {
  const unwatched = declared(packageName);
  for (const labels of unwatched.values()) for (const label of labels) uncalled.add(label);

  function watchClass(type: Class): void {
    const name = Reflect.get(type, "name") as unknown as string;
    for (const label of unwatched.get(name) ?? []) {
      const owner = label.includes("#") ? type.prototype : type;
      const method = label.slice(name.length + 1);
      const original = owner[method];
      owner[method] = function (this: unknown, ...args: unknown[]) {
        uncalled.delete(label);
        const result = original.apply(this, args);
        if (result instanceof Promise) result.then(discover, () => {});
        else discover(result);
        return result;
      };
    }
    unwatched.delete(name);
    const parent = Object.getPrototypeOf(type) as Class;
    if (parent.prototype) watchClass(parent);
  }

  /** Some classes are not exported, and show only as a result or as a member of one. */
  function discover(result: unknown): void {
    if (typeof result !== "object" || !result || ArrayBuffer.isView(result)) return;
    for (const value of [result, ...(Object.values(result) as unknown[]).flat()]) {
      if (value instanceof Object) watchClass(value.constructor as unknown as Class);
    }
  }

  for (const value of Object.values(exported)) {
    if (typeof value === "function") watchClass(value as Class);
  }
}

watchPackage("e2b", e2b);
watchPackage("@e2b/code-interpreter", interpreter);
