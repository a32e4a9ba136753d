import { send, type Query } from "./client";

const KEEP_URL_MS = 60_000;

/** Saves a reply as a file. A plain link could not carry the token. */
export async function download(route: string, name: string, query?: Query): Promise<void> {
  const bytes = await (await send("GET", route, { query })).arrayBuffer();
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), KEEP_URL_MS);
}
