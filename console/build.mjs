// Writes the console's files, which the daemon serves. Usage: node build.mjs OUTDIR
import { copyFile, mkdir, readFile, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import process from "node:process";
import { fileURLToPath, URL } from "node:url";
import { build } from "esbuild";

const here = fileURLToPath(new URL(".", import.meta.url));
const bundledLibraries = ["preact", "uplot", "@xterm/xterm", "@xterm/addon-fit"];

/** @param {string} library */
async function licenceOf(library) {
  const text = await readFile(join(here, "node_modules", library, "LICENSE"), "utf8");
  return `${library}\n${"=".repeat(library.length)}\n\n${text.trim()}\n`;
}

const [, , directory, ...rest] = process.argv;
if (directory === undefined || rest.length > 0) {
  process.stderr.write("Usage: node build.mjs OUTDIR\n");
  process.exit(2);
}
const outdir = resolve(directory);
await mkdir(outdir, { recursive: true });

/** @type {import("esbuild").BuildOptions} */
const options = {
  absWorkingDir: here,
  outdir,
  bundle: true,
  minify: true,
  format: "esm",
  target: ["es2022", "chrome116", "firefox124", "safari17.4"],
  legalComments: "none",
  logLevel: "warning",
};
await build({ ...options, entryPoints: { app: "src/main.tsx" } });
// The terminal is a bundle of its own, which app.js imports only when one is opened.
await build({
  ...options,
  entryPoints: { terminal: "src/terminal/terminal.ts" },
  inject: ["src/terminal/strict-styles.ts"],
});
for (const name of ["index.html", "icon.svg"]) {
  await copyFile(join(here, "src", name), join(outdir, name));
}
const licences = await Promise.all(bundledLibraries.map(licenceOf));
await writeFile(join(outdir, "licences.txt"), licences.join("\n\n"));
