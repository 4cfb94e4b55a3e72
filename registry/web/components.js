// DOM components that the views share. All text is inserted as text nodes, never as HTML.

import { getRegistryTime } from "./client.js";

/** @typedef {Node | string | number | null | undefined | false} Content */

export const STATES = ["broken", "uncertain", "draining", "in_use", "ready"];

/** @type {Record<string, [className: string, symbol: string, label: string]>} by character of a verdict's `grid` */
const CELL_STYLES = {
  ".": ["ready", "", "healthy"],
  b: ["in_use", "•", "busy"],
  m: ["draining", "↓", "draining"],
  "?": ["uncertain", "?", "uncertain"],
  x: ["broken", "!", "at fault"],
  d: ["broken", "×", "dead"],
  _: ["missing", "", "missing"],
};

/** @param {string} tag @param {Record<string, string>} attributes @param {Content[]} children */
export function makeElement(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) {
    if (child || child === 0) element.append(child instanceof Node ? child : String(child));
  }
  return element;
}

/** @param {Content} text */
export const makeMuted = (text, tag = "span") => makeElement(tag, { class: "muted" }, text);
/** @param {string} state */
export const makeBadge = (state) => makeElement("span", { class: `state ${state}` }, state.replace("_", " "));
/** @param {Record<string, string>} query @param {Content} text */
export const makeLink = (query, text) => makeElement("a", { href: `?${new URLSearchParams(query)}` }, text);
/** @param {string} id @param {string} name */
export const makeSliceLink = (id, name) => makeLink({ view: "slice", id }, name);
/** @param {Content[]} lines */
export const makeLines = (lines) => makeElement("div", {}, ...lines.map((line) => makeElement("div", {}, line)));

/** @param {string[]} headings @param {Content[][]} rows @param {string} emptyText */
export function makeTable(headings, rows, emptyText = "None.") {
  if (rows.length === 0) return makeMuted(emptyText, "p");
  const headRow = makeElement("tr", {}, ...headings.map((text) => makeElement("th", { scope: "col" }, text)));
  const bodyRows = rows.map((row) => makeElement("tr", {}, ...row.map((cell) => makeElement("td", {}, cell))));
  const table = makeElement("table", {}, makeElement("thead", {}, headRow), makeElement("tbody", {}, ...bodyRows));
  return makeElement("div", { class: "scroll" }, table);
}

/** @param {number} durationSeconds */
export function formatDuration(durationSeconds) {
  const seconds = Math.max(0, Math.floor(durationSeconds));
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m`;
  if (seconds < 86_400) return `${Math.floor(seconds / 3600)}h${Math.floor((seconds % 3600) / 60)}m`;
  return `${Math.floor(seconds / 86_400)}d${Math.floor((seconds % 86_400) / 3600)}h`;
}

/** @param {string} time */
export const formatAge = (time) => formatDuration((getRegistryTime() - Date.parse(time)) / 1000);

/** @param {string} code @param {Record<string, string>} attributes */
function makeCell(code, attributes = {}) {
  const [className, symbol] = CELL_STYLES[code] ?? CELL_STYLES["?"];
  return makeElement("i", { class: `cell ${className}`, ...attributes }, symbol);
}

/** @param {{grid: string, ranked: boolean}} slice */
export function makeGrid(slice) {
  const codes = [...slice.grid];
  const counts = Object.entries(CELL_STYLES)
    .map(([styleCode, [, , label]]) => ({ count: codes.filter((code) => code === styleCode).length, label }))
    .filter(({ count }) => count > 0);
  const summary = `Hosts: ${counts.map(({ count, label }) => `${count} ${label}`).join(", ")}`;
  const cells = codes.map((code, index) =>
    makeCell(code, { title: `${slice.ranked ? `worker ${index}: ` : ""}${CELL_STYLES[code]?.[2]}` }),
  );
  return makeElement("div", { class: "grid", role: "img", "aria-label": summary }, ...cells);
}

export function makeLegend() {
  const entries = Object.entries(CELL_STYLES).map(([code, [, , label]]) =>
    makeElement("span", {}, makeCell(code), label),
  );
  return makeElement("p", { class: "legend" }, "Hosts:", ...entries);
}

/** @param {any[]} events in ascending order of sequence @param {boolean} showsSubjects */
export function makeEventTable(events, showsSubjects) {
  /** @param {any} event */
  const makeRow = (event) => [
    new Date(event.time).toLocaleString(),
    makeElement("span", { class: `state ${event.type.replace(/^[a-z]+_/, "")}` }, event.type.replaceAll("_", " ")),
    ...(showsSubjects
      ? [event.reservation ?? event.hostname, event.slice_id && makeSliceLink(event.slice_id, event.slice)]
      : []),
    event.message,
  ];
  const headings = ["Time", "Event", ...(showsSubjects ? ["Subject", "Slice"] : []), "Message"];
  return makeTable(headings, events.toReversed().map(makeRow), "No events are retained.");
}

/**
 * Updates the children of `parent` to equal `nodes`. Unchanged nodes are kept, to preserve focus and text selection.
 * @param {Element} parent @param {Node[]} nodes
 */
export function patchChildren(parent, nodes) {
  nodes.forEach((node, index) => {
    const existing = parent.childNodes[index];
    if (!existing) parent.append(node);
    else if (existing.isEqualNode(node)) return;
    else if (existing instanceof Element && existing.cloneNode().isEqualNode(node.cloneNode()))
      patchChildren(existing, [...node.childNodes]);
    else existing.replaceWith(node);
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild?.remove();
}
