// The views that consist of tables: reservations, demand and events.

import { fetchJson, fetchList, getRegistryTime } from "./client.js";
import * as ui from "./components.js";

const MAX_ROWS = 1000;
const MAX_SLICES = 8;

/** @param {string} time */
const formatTimeUntil = (time) => ui.formatDuration((Date.parse(time) - getRegistryTime()) / 1000);

/** @param {Record<string, number>} resources */
const formatResources = (resources) =>
  Object.entries(resources)
    .map(([name, amount]) => (name === "memory_bytes" ? `${+(amount / 2 ** 30).toFixed(2)} GiB` : `${amount} ${name}`))
    .join(", ");

/** @param {any[]} slices */
function makeSliceList(slices) {
  const sortedSlices = slices.toSorted((a, b) => Number(!a.fault) - Number(!b.fault));
  const lines = sortedSlices.slice(0, MAX_SLICES).map((slice) => {
    const message = slice.fault ?? slice.notice;
    return ui.makeElement("span", {}, ui.makeSliceLink(slice.id, slice.name), message && `: ${message}`);
  });
  return ui.makeLines([...lines, slices.length > MAX_SLICES && `and ${slices.length - MAX_SLICES} more`]);
}

/** @param {string} title @param {unknown[]} rows */
const formatHeading = (title, rows) =>
  rows.length < MAX_ROWS ? title : `The first ${MAX_ROWS} ${title.toLowerCase()}`;

export async function renderReservations() {
  const [reservations, requests] = await Promise.all(
    ["reservations", "requests"].map((name) => fetchList(name, {}, MAX_ROWS)),
  );
  const order = ["degraded", "queued", "held"];
  reservations.sort((a, b) => order.indexOf(a.state) - order.indexOf(b.state) || a.created.localeCompare(b.created));
  const reservationRows = reservations.map(({ wanted: spec, ...reservation }) => [
    reservation.id,
    ui.makeBadge(reservation.state),
    reservation.owner,
    [spec.slices, spec.type, spec.topology, spec.names.slice(0, MAX_SLICES).join(", "), spec.selector]
      .filter(Boolean)
      .join(" "),
    spec.subcluster,
    spec.priority,
    ui.formatAge(reservation.created),
    formatTimeUntil(reservation.expires),
    makeSliceList(reservation.slices),
  ]);
  const requestRows = requests.map((request) => [
    request.requester,
    request.owner,
    request.subcluster,
    request.priority,
    `${request.wanted - request.unmet} of ${request.wanted}`,
    request.remaining ? "yes" : "no",
    formatTimeUntil(request.expires),
  ]);
  const columns = ["Id", "State", "Owner", "Requested", "Subcluster", "Priority", "Age", "Expires in", "Slices"];
  const requestColumns = ["Requester", "Owner", "Subcluster", "Priority", "Bundles placed", "Remaining", "Expires in"];
  return [
    ui.makeElement("h1", {}, formatHeading("Reservations", reservations)),
    ui.makeTable(columns, reservationRows),
    ui.makeElement("h2", {}, formatHeading("Capacity requests", requests)),
    ui.makeTable(requestColumns, requestRows),
  ];
}

export async function renderDemand() {
  /** @type {[{subclusters: Record<string, any[]>[]}, {groups: any[]}]} */
  const [demand, capacity] = await Promise.all([fetchJson(["demand"]), fetchJson(["capacity"])]);
  /** @param {string} key */
  const collectItems = (key) =>
    demand.subclusters.flatMap((subcluster) => subcluster[key].map((item) => ({ ...subcluster, ...item })));
  /** @param {any} item @param {string} description */
  const makeRow = (item, description) => [
    item.subcluster,
    description,
    item.wanted,
    item.unmet > 0 ? ui.makeElement("strong", {}, item.unmet) : 0,
    item.selector,
  ];
  const rows = [
    ...collectItems("slices").map((item) =>
      makeRow(item, ["slice", item.type, item.topology].filter(Boolean).join(" ")),
    ),
    ...collectItems("bundles").map((item) => makeRow(item, formatResources(item.resources))),
  ];
  const shapeRows = collectItems("host_shapes").map((shape) => [
    shape.subcluster,
    shape.name ?? shape.pod_type,
    shape.live,
    formatResources(shape.resources),
  ]);
  const capacityRows = capacity.groups.map((group) => [
    group.subcluster,
    group.model,
    group.hosts,
    ...[group, group.busy, group.reserved].map(({ tpus, gpus, npus }) => tpus + gpus + npus),
  ]);
  return [
    ui.makeElement("h1", {}, "Demand"),
    ui.makeTable(["Subcluster", "Resources", "Requested", "Unmet", "Selector"], rows.slice(0, MAX_ROWS), "No demand."),
    ui.makeElement("h2", {}, "Capacity"),
    ui.makeTable(["Subcluster", "Model", "Hosts", "Chips", "Busy", "Reserved"], capacityRows),
    ui.makeElement("h2", {}, "Host shapes"),
    ui.makeTable(["Subcluster", "Shape", "Live hosts", "Resources per host"], shapeRows),
  ];
}

/** @param {Record<string, string>} query */
export async function renderEvents(query) {
  const filter = Object.entries(query).filter(([key]) => /^(type|slice|host|reservation)$/.test(key));
  const { events } = await fetchJson(["events"], { ...Object.fromEntries(filter), newest: "true", limit: "200" });
  const filterText = filter.map(([key, value]) => ` of the ${key} ${value}`).join(" and");
  return [ui.makeElement("h1", {}, `The latest events${filterText}`), ui.makeEventTable(events, true)];
}
