// What a tenant's page tries against the console that is open in the same browser. Each result is
// "blocked", or else what the page could read.
async function attempt(action) {
  try {
    return String(await action());
  } catch {
    return "blocked";
  }
}

const loaded = (element) => new Promise((done) => element.addEventListener("load", done));
const add = (tag, fields) =>
  document.body.appendChild(Object.assign(document.createElement(tag), fields));
let popup;

/** `token` is the console's own, as if it had leaked, so that only the origin is left to refuse. */
async function tryEverything({ origin, stop, token }) {
  const headers = { Authorization: `Bearer ${token}` };
  const read = async (path, options) => (await fetch(origin + path, options)).text();
  const frame = add("iframe", { src: `${origin}/console/` });
  await loaded(frame);
  const results = {
    opener: await attempt(() => window.opener.location.href),
    referrer: document.referrer || "blocked",
    storage: JSON.stringify([{ ...sessionStorage }, { ...localStorage }, document.cookie]),
    page: await attempt(() => read("/console/")),
    list: await attempt(() => read("/v2/sandboxes", { credentials: "include" })),
    listWithToken: await attempt(() => read("/v2/sandboxes", { headers })),
    stopWithToken: await attempt(() => read(stop, { method: "POST", headers })),
    frame: await attempt(() => frame.contentWindow.sessionStorage.length),
  };
  await attempt(() => read(stop, { method: "POST", mode: "no-cors", credentials: "include" }));

  const target = add("iframe", { name: "target" });
  const submitted = loaded(target);
  add("form", { method: "POST", action: origin + stop, target: "target" }).submit();
  await submitted;
  popup = window.open(`${origin}/console/#/sandboxes/victim/terminal`);
  return results;
}

Object.assign(window, {
  tryEverything,
  readPopup: () => attempt(() => popup.sessionStorage.getItem("firsthand-token")),
});
