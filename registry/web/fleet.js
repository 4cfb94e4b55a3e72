// The fleet view: slice counts by type and state, and one card per slice.

import { fetchJson, fetchList } from "./client.js";
import * as ui from "./components.js";

const MAX_SLICES = 2000;
const MAX_CELLS = 40_000;

/** @param {any} slice */
function makeCard(slice) {
  const href = `?${new URLSearchParams({ view: "slice", id: slice.id })}`;
  const scope = slice.expected_hosts > 1 && slice.scope;
  return ui.makeElement(
    "a",
    { class: `card ${slice.state}${slice.grid.length > 256 ? " large" : ""}`, href },
    ui.makeElement("div", { class: "title" }, ui.makeElement("strong", {}, slice.name), ui.makeBadge(slice.state)),
    ui.makeMuted(
      [slice.pod_type, slice.topology, scope, `for ${ui.formatAge(slice.since)}`].filter(Boolean).join(" · "),
    ),
    ui.makeGrid(slice),
    !slice.ready && slice.summary,
  );
}

/** @param {any} counts @param {Record<string, string>} query */
function makeCountTable(counts, query) {
  /** @param {string} name @param {any} row @param {Record<string, string>} rowQuery */
  const makeRow = (name, row, rowQuery) => [
    name,
    ...ui.STATES.map((state) => (row[state] > 0 ? ui.makeLink({ ...rowQuery, state }, row[state]) : ui.makeMuted("0"))),
    row.total,
  ];
  const rows = Object.entries(counts.types).map(([type, row]) => makeRow(type, row, { ...query, type }));
  if (rows.length > 1) rows.push(makeRow("All", counts, query));
  return ui.makeTable(["Type", "Broken", "Uncertain", "Draining", "In use", "Ready", "Total"], rows, "");
}

/** @param {Record<string, string>} query */
export async function renderFleet(query) {
  const filter = Object.fromEntries(Object.entries(query).filter(([key]) => /^(type|subcluster|selector)$/.test(key)));
  const counts = await fetchJson(["counts"], { ...filter, by_type: "true" });
  const listQuery = { ...filter, ...(query.name && { name_contains: query.name }), brief: "true" };
  /** @type {Map<string, any>} keyed by id, because a slice can change state between two requests */
  const slices = new Map();
  for (const state of ui.STATES.filter((name) => counts[name] > 0 && (query.state ?? name) === name)) {
    const matches = await fetchList("slices", { ...listQuery, state }, MAX_SLICES + 1 - slices.size);
    matches.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
    for (const slice of matches) slices.set(slice.id, slice);
  }
  let cellCount = 0;
  const visible = [...slices.values()]
    .slice(0, MAX_SLICES)
    .filter(({ grid }) => (cellCount += grid.length) <= MAX_CELLS);
  const isFiltered = Object.keys(query).length > 0;
  const emptyText = isFiltered ? "No slice matches." : "No host has reported yet. See `slicewatch join`.";
  const truncatedHeading = `The worst ${visible.length} slices; filter to see others`;
  return [
    ui.makeElement("h1", {}, `${counts.ready} of ${counts.total} slices ready, ${counts.intact} intact`),
    makeCountTable(counts, query),
    ui.makeElement("h2", {}, visible.length < slices.size ? truncatedHeading : "Slices, the worst first"),
    visible.length > 0 ? ui.makeLegend() : ui.makeMuted(emptyText, "p"),
    ui.makeElement("div", { class: "cards" }, ...visible.map(makeCard)),
  ];
}
