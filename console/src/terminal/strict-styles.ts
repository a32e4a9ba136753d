// xterm.js writes <style> elements and style attributes, which the content security policy refuses.
// The elements made here carry the same rules through the CSS object model, which it allows.

const real = globalThis.document;

/** An inert element whose text becomes a constructed style sheet, until it is removed. */
function styleStandIn(): HTMLElement {
  const element = real.createElement("template");
  const sheet = new CSSStyleSheet();
  real.adoptedStyleSheets = [...real.adoptedStyleSheets, sheet];
  Object.defineProperty(element, "textContent", { set: (css: string) => sheet.replaceSync(css) });
  element.remove = () => {
    real.adoptedStyleSheets = real.adoptedStyleSheets.filter((it) => it !== sheet);
    Element.prototype.remove.call(element);
  };
  return element;
}

function setAttribute(this: HTMLElement, name: string, value: string): void {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}

function createStrictElement(tag: string): HTMLElement {
  return tag === "style"
    ? styleStandIn()
    : Object.assign(real.createElement(tag), { setAttribute });
}

export const strictDocument = new Proxy(real, {
  get(_, name) {
    if (name === "createElement") return createStrictElement;
    const value: unknown = Reflect.get(real, name);
    return typeof value === "function" ? (value.bind(real) as unknown) : value;
  },
});

// xterm.js heeds its option `documentOverride` only in part. So within the terminal's bundle,
// build.mjs also puts this one in place of the two globals.
export { strictDocument as document, strictDocument as "window.document" };
