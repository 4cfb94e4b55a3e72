// The slice view: reasons, hosts, chips and history.

import { fetchJson, fetchList } from "./client.js";
import * as ui from "./components.js";

/** @typedef {{chips: any[], problems: any[], [field: string]: any}} Host */
/** @typedef {{hosts: any[], reasons: any[], grid: string, ranked: boolean, [field: string]: any}} Slice */

const MAX_ROWS = 128;
const EXPANDED_ROW_COUNT = 8;

/** Counts all chips, and lists only the unhealthy ones. @param {Host} host */
function makeChipSummary({ chips, slice }) {
  const models = [...new Set(chips.map((chip) => chip.model || chip.kind))].join(", ");
  const lines = chips
    .filter((chip) => chip.health !== "ok")
    .map((chip) =>
      ui.makeElement("span", {}, `${chip.id} `, ui.makeBadge(chip.health), chip.detail && `: ${chip.detail}`),
    );
  return ui.makeLines([`${chips.length} of ${slice.chips_per_host} ${models}`, ...lines]);
}

/** @param {Host} host */
function makeUseSummary(host) {
  const usedChips = host.chips.filter((chip) => chip.use !== "idle");
  const holders = usedChips.flatMap((chip) => chip.holders ?? []).map(({ name, pid }) => `${name} (pid ${pid})`);
  const chipsByUse = Map.groupBy(usedChips, (chip) => chip.use);
  const lines = [...chipsByUse].map(([use, chips]) =>
    ui.makeElement("span", {}, `${chips.length} `, ui.makeBadge(use)),
  );
  return ui.makeLines([...lines, ...new Set(holders), usedChips.length === 0 && ui.makeMuted("idle")]);
}

/** @param {string | number} summary @param {Node} content */
const makeDetails = (summary, content) =>
  ui.makeElement("details", {}, ui.makeElement("summary", {}, summary), content);

/** @param {Host} host */
const makeHostRow = (host) => [
  host.slice.worker_id,
  ui.makeLines([host.hostname, host.host_id !== host.hostname && ui.makeMuted(host.host_id)]),
  host.address,
  ui.makeBadge(host.state),
  makeChipSummary(host),
  host.state === "dead" ? ui.makeMuted("unknown; the chips are as last reported") : makeUseSummary(host),
  ui.makeLines([
    host.reservation && ui.makeLink({ view: "reservations" }, `reserved by ${host.reservation}`),
    host.maintenance !== "none" && `maintenance: ${host.maintenance}`,
    ...host.problems.map((problem) => problem.message),
  ]),
  makeDetails(
    Object.keys(host.labels).length,
    ui.makeLines(Object.entries(host.labels).map((label) => label.join("="))),
  ),
];

/** @param {Host[]} hosts */
function makeHostTable(hosts) {
  const rows = hosts.filter((host) => host.slice).map(makeHostRow);
  return ui.makeTable(["Worker", "Host", "Address", "State", "Chips", "Use", "Notes", "Labels"], rows);
}

/** Hosts named in a reason come first. Above MAX_ROWS hosts, no others are fetched. @param {Slice} slice */
async function fetchHosts(slice) {
  const blamedIds = [...new Set(slice.reasons.map((reason) => reason.host_id).filter(Boolean))];
  if (slice.hosts.length > MAX_ROWS) return Promise.all(blamedIds.slice(0, 16).map((id) => fetchJson(["hosts", id])));
  const memberIds = slice.hosts.map((host) => host.host_id);
  const hosts = await fetchList("hosts", { slice: slice.id }, 4 * MAX_ROWS);
  /** @param {Host} host */
  const getSortKey = ({ host_id: id }) => memberIds.indexOf(id) + (blamedIds.includes(id) ? 0 : memberIds.length);
  return hosts.filter((host) => memberIds.includes(host.host_id)).sort((a, b) => getSortKey(a) - getSortKey(b));
}

/** @param {Record<string, string>} query */
export async function renderSlice(query) {
  /** @type {Slice} */
  const slice = await fetchJson(["slices", query.id ?? ""]);
  const [hosts, timeline] = await Promise.all([fetchHosts(slice), fetchJson(["slices", slice.id, "history"])]);
  const reasonRows = slice.reasons
    .slice(0, MAX_ROWS)
    .map(({ code, since, message }) => [code, ui.formatAge(since), message]);
  const stateRows = ui.STATES.map((state) => {
    const { share, seconds } = timeline.states[state];
    return [ui.makeBadge(state), `${(100 * share).toFixed(1)}%`, ui.formatDuration(seconds)];
  });
  const culpritRows = timeline.culprits.map((/** @type {any} */ culprit) => [culprit.hostname, culprit.breaks]);
  const aliveText = `${slice.alive_hosts} of ${slice.expected_hosts} hosts alive`;
  const truncatedReasonsHeading = `The first ${reasonRows.length} of ${slice.reason_count} reasons`;
  const truncatedHostsHeading = `The ${hosts.length} of ${slice.hosts.length} hosts with a reason`;
  const collapsedHosts = hosts.slice(EXPANDED_ROW_COUNT);
  const collapsedTable = makeDetails(`${collapsedHosts.length} more`, makeHostTable(collapsedHosts));
  return [
    ui.makeElement(
      "h1",
      {},
      `${slice.name} is `,
      ui.makeBadge(slice.state),
      ui.makeMuted(` for ${ui.formatAge(slice.since)}`),
    ),
    ui.makeMuted([slice.pod_type, slice.topology, aliveText, slice.scope, slice.id].filter(Boolean).join(" · "), "p"),
    ui.makeGrid(slice),
    ui.makeLegend(),
    ui.makeElement("h2", {}, reasonRows.length < slice.reason_count ? truncatedReasonsHeading : "Reasons"),
    ui.makeTable(["Reason", "Age", "Message"], reasonRows, "Every host is present, healthy and idle."),
    ui.makeElement("h2", {}, hosts.length < slice.hosts.length ? truncatedHostsHeading : "Hosts"),
    makeHostTable(hosts.slice(0, EXPANDED_ROW_COUNT)),
    ui.makeElement("div", {}, collapsedHosts.length > 0 && collapsedTable),
    ui.makeElement("h2", {}, `The last ${ui.formatAge(timeline.from)}`),
    ui.makeTable(["State", "Share", "Time"], stateRows),
    ui.makeElement("h2", {}, "Culprits"),
    ui.makeTable(["Host", "Breaks"], culpritRows, "No host has broken this slice."),
    ui.makeElement("h2", {}, "Timeline"),
    ui.makeEventTable(timeline.events.slice(-MAX_ROWS), false),
    ui.makeElement(
      "p",
      {},
      ui.makeLink({ view: "events", slice: slice.id }, "Include the events of its hosts and reservations"),
    ),
  ];
}
