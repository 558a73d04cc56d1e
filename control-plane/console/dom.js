// Builds and updates elements. A string only ever becomes a text node, so nothing here can turn text into markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | (Leaf | Leaf[])[])[]} Content */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: never) => unknown)>} Attributes */

/**
 * @param {Content[]} content
 * @returns {(Node | string)[]} without what is absent or false
 */
function flatten(content) {
  return content.flat(3).flatMap((leaf) => (typeof leaf === "number" ? String(leaf) : leaf || []));
}

/**
 * Makes an element. An attribute that is a function, such as `onclick`, becomes a handler.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} [attributes] or only the class
 * @param {Content[]} content
 */
export function h(tag, attributes = {}, ...content) {
  const element = document.createElement(tag);
  const named = typeof attributes === "string" ? { class: attributes || undefined } : attributes;
  for (const [name, value] of Object.entries(named)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...flatten(content));
  return element;
}

/**
 * The content security policy forbids the `style` attribute, but not this.
 * @template {HTMLElement} Styled
 * @param {Styled} element
 * @param {Partial<CSSStyleDeclaration>} style
 */
export function styled(element, style) {
  Object.assign(element.style, style);
  return element;
}

/**
 * @param {Element} parent
 * @param {Content[]} content
 */
export function fill(parent, ...content) {
  parent.replaceChildren(...flatten(content));
}

/**
 * Like `fill`, but it changes only what differs, so focus, selection and scrolling survive a refresh.
 * It carries over `onclick` and no other handler, which makes it unfit for form fields.
 * @param {Element} parent
 * @param {Content[]} content
 */
export function patch(parent, ...content) {
  patchChildren(parent, h("div", {}, ...content));
}

/**
 * @param {Element} shown
 * @param {Element} wanted
 */
function patchChildren(shown, wanted) {
  const [before, after] = [[...shown.childNodes], [...wanted.childNodes]];
  after.forEach((node, index) => {
    const old = before[index];
    if (!old) shown.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old instanceof HTMLElement && node instanceof HTMLElement) patchElement(old, node);
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
  });
  before.slice(after.length).forEach((node) => node.remove());
}

/**
 * @param {HTMLElement} shown
 * @param {HTMLElement} wanted
 */
function patchElement(shown, wanted) {
  for (const name of new Set([...shown.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    // Whether a <details> is open is up to the reader.
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (name === "style") shown.style.cssText = wanted.style.cssText;
    else if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  shown.onclick = wanted.onclick;
  patchChildren(shown, wanted);
}
