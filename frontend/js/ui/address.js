/** A view's settings live in the query string, so that a link shows what its sender saw. */

/**
 * @template {string} Value
 * @param {string} name
 * @param {[Value, string][]} options Allowed values and their labels.
 */
export function readSetting(name, options) {
  const written = new URLSearchParams(location.search).get(name);
  return options.find(([value]) => value === written)?.[0];
}

/**
 * @param {string} name
 * @param {string} value
 */
export function writeSetting(name, value) {
  const url = new URL(location.href);
  url.searchParams.set(name, value);
  history.replaceState(null, "", url);
}

/** @param {string} id */
export function runLink(id) {
  return `./?${new URLSearchParams({ run: id })}`;
}
