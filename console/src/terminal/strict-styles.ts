// xterm.js writes <style> elements and style attributes, which the content security policy refuses.
// The elements made here carry the same rules through the CSS object model, which it allows.

const createElement = document.createElement.bind(document);

/** An inert element whose text becomes a constructed style sheet, until it is removed. */
function styleStandIn(): HTMLElement {
  const element = createElement("template");
  const sheet = new CSSStyleSheet();
  document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
  Object.defineProperty(element, "textContent", { set: (css: string) => sheet.replaceSync(css) });
  element.remove = () => {
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((it) => it !== sheet);
    Element.prototype.remove.call(element);
  };
  return element;
}

function setAttribute(this: HTMLElement, name: string, value: string): void {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}

function createStrictElement(tag: string): HTMLElement {
  return tag === "style" ? styleStandIn() : Object.assign(createElement(tag), { setAttribute });
}

/** For the option `documentOverride`, through which xterm.js makes its rows. */
export const strictDocument = new Proxy(document, {
  get(real, name) {
    if (name === "createElement") return createStrictElement;
    const value: unknown = Reflect.get(real, name);
    return typeof value === "function" ? (value.bind(real) as unknown) : value;
  },
});

/** For Terminal.open(), which makes the scroll bar's style in the real document, option or not. */
export function withStrictElements(open: () => void): void {
  const shadow = { value: createStrictElement, configurable: true };
  Object.defineProperty(document, "createElement", shadow);
  try {
    open();
  } finally {
    Reflect.deleteProperty(document, "createElement");
  }
}
