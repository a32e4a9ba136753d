/** Notes which of the SDK's public methods were called, going by its own type declarations. */
import { readFileSync, readdirSync } from "node:fs";

type Methods = Record<string, (...args: unknown[]) => unknown>;

const CLASS = /^declare class (\w+).*?^}/gms;
const PUBLIC_METHOD = /^ {2}(static )?(?!constructor)(\w+)[(<]/gm;

/** Returns the names of the methods not yet called; the set shrinks as they are. */
export function watchPublicMethods(packageName: string, exported: object): Set<string> {
  const directory = new URL(".", import.meta.resolve(packageName));
  const declarations = readdirSync(directory)
    .filter((name) => name.endsWith(".d.ts"))
    .map((name) => readFileSync(new URL(name, directory), "utf8"))
    .join("\n");

  const uncalled = new Set<string>();
  for (const [body, className] of declarations.matchAll(CLASS)) {
    const type = Reflect.get(exported, className) as Methods & { prototype: Methods };
    for (const [, isStatic, method] of body.matchAll(PUBLIC_METHOD)) {
      const label = `${className}${isStatic ? "." : "#"}${method}`;
      const owner = isStatic ? type : type.prototype;
      const original = owner[method];
      uncalled.add(label);
      owner[method] = function (this: unknown, ...args: unknown[]) {
        uncalled.delete(label);
        return original.apply(this, args);
      };
    }
  }
  return uncalled;
}
