/** Building and updating elements. Strings only ever become text nodes, never markup. */

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`index.html has no #${id}`);
  return element;
}

/**
 * Makes `parent` show `children`, touching only what differs, so that selection, focus, scroll and
 * open <details> survive. Elements are matched by `data-key`, else in order. A matched element
 * keeps its old listeners: build controls once, outside of what is rendered.
 *
 * @param {Element} parent
 * @param {Child[]} children
 */
export function render(parent, ...children) {
  const old = [...parent.childNodes];
  const pairs = nodes(children).map((fresh) => {
    const index = old.findIndex((node) => identity(node) === identity(fresh));
    return { fresh, kept: index < 0 ? undefined : old.splice(index, 1)[0] };
  });
  for (const node of old) node.remove();

  const focused = document.activeElement;
  pairs.forEach(({ fresh, kept }, index) => {
    if (kept) patch(kept, fresh);
    const occupant = parent.childNodes[index] ?? null;
    if (occupant !== kept) parent.insertBefore(kept ?? fresh, occupant);
  });
  // Moving an element drops its focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

/**
 * @param {Node} kept
 * @param {Node} fresh
 */
function patch(kept, fresh) {
  if (kept.isEqualNode(fresh)) return;
  if (!(kept instanceof Element && fresh instanceof Element)) {
    kept.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of kept.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) kept.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (kept.getAttribute(name) !== value) kept.setAttribute(name, value);
  }
  render(kept, ...fresh.childNodes);
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key")}` : "text";
}

/** @param {Child[]} children */
function nodes(children) {
  return children.flat().flatMap((child) => {
    if (!child) return [];
    return typeof child === "string" ? document.createTextNode(child) : child;
  });
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === null || value === undefined) continue;
    element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}
