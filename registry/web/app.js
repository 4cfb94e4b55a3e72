// Sign-in, navigation and live refresh. The URL holds the current view and its filters.

import { HttpError, followEvents, hasToken, setToken, sleep } from "./client.js";
import { makeElement, patchChildren } from "./components.js";
import { renderFleet } from "./fleet.js";
import { renderSlice } from "./slice.js";
import { renderDemand, renderEvents, renderReservations } from "./tables.js";

/** @type {Map<string | undefined, (query: Record<string, string>) => Promise<Node[]>>} */
const VIEWS = new Map([
  [undefined, renderFleet],
  ["slice", renderSlice],
  ["reservations", renderReservations],
  ["demand", renderDemand],
  ["events", renderEvents],
]);
const MIN_REFRESH_DELAY_MS = 250;

/** @param {string} selector */
const findElement = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const main = findElement("main");
const filterForm = /** @type {HTMLFormElement} */ (findElement("#filters"));
const signInForm = /** @type {HTMLFormElement} */ (findElement("#sign-in"));

let isStreamConnected = true;
let hasRefreshFailed = false;
let renderTime = "";
/** @type {Map<string, {nodes: Node[], renderTime: string, scrollY: number, focusedHref: string}>} for back navigation */
const savedViews = new Map();
let needsRefresh = false;
let isRefreshing = false;

const getCurrentQuery = () => Object.fromEntries(new URLSearchParams(location.search));

function updateConnectionStatus() {
  const isStale = hasToken() && (!isStreamConnected || hasRefreshFailed);
  findElement("#live").textContent = !hasToken() ? "" : isStale ? "○ Not live" : "● Live";
  findElement("#stale").hidden = !isStale;
  const text = `The event stream is disconnected. ${renderTime && `This data is from ${renderTime}. `}Retrying.`;
  if (isStale && findElement("#stale").textContent !== text) findElement("#stale").textContent = text;
}

/** @param {string} href */
function focusLink(href) {
  [...main.querySelectorAll("a")].find((link) => link.getAttribute("href") === href)?.focus({ preventScroll: true });
}

/** @param {Node[]} nodes */
function showNodes(nodes) {
  const href = main.contains(document.activeElement) && document.activeElement?.getAttribute("href");
  const openStates = [...main.querySelectorAll("details")].map((details) => details.open);
  nodes
    .flatMap((node) => (node instanceof Element ? [...node.querySelectorAll("details")] : []))
    .forEach((details, index) => (details.open = openStates[index]));
  patchChildren(main, nodes);
  // Cards are reordered when their states change, and the focus must stay on the same slice.
  if (href && document.activeElement?.getAttribute("href") !== href) focusLink(href);
}

async function loadView() {
  const search = location.search;
  const query = getCurrentQuery();
  try {
    const nodes = await (VIEWS.get(query.view) ?? renderFleet)(query);
    if (search !== location.search || !hasToken()) return;
    showNodes(nodes);
    document.title = `${main.querySelector("h1")?.textContent} · slicewatch`;
    renderTime = new Date().toLocaleTimeString();
    hasRefreshFailed = false;
  } catch (error) {
    hasRefreshFailed = !(error instanceof HttpError) || error.status >= 500;
    if (hasRefreshFailed || !(error instanceof HttpError)) return;
    if (error.status === 401 || error.status === 403) applyToken(null, `The token was rejected: ${error.message}`);
    else showNodes([makeElement("p", { role: "alert" }, error.message)]);
  }
}

// Coalesces calls and sleeps between loads, so that the browser and the registry stay mostly idle at any event rate.
async function refreshView() {
  needsRefresh = true;
  if (isRefreshing) return;
  isRefreshing = true;
  while (needsRefresh && hasToken() && !document.hidden) {
    needsRefresh = false;
    const startTime = performance.now();
    await loadView();
    updateConnectionStatus();
    await sleep(Math.min(Math.max(MIN_REFRESH_DELAY_MS, 3 * (performance.now() - startTime)), 5000));
  }
  isRefreshing = false;
}

function openView() {
  const query = getCurrentQuery();
  signInForm.hidden = hasToken();
  findElement("#sign-out").hidden = !hasToken();
  filterForm.hidden = !hasToken() || query.view !== undefined;
  for (const field of filterForm.querySelectorAll("[name]")) {
    /** @type {HTMLInputElement} */ (field).value = query[field.getAttribute("name") ?? ""] ?? "";
  }
  for (const tab of document.querySelectorAll("nav a")) {
    const isCurrent = (new URLSearchParams(tab.getAttribute("href") ?? "").get("view") ?? undefined) === query.view;
    tab.ariaCurrent = isCurrent ? "page" : null;
  }
  const savedView = hasToken() ? savedViews.get(location.search) : undefined;
  savedViews.delete(location.search);
  main.replaceChildren(...(savedView?.nodes ?? []));
  renderTime = savedView?.renderTime ?? "";
  if (savedView) focusLink(savedView.focusedHref);
  scrollTo(0, savedView?.scrollY ?? 0);
  updateConnectionStatus();
  if (hasToken()) loadView().then(updateConnectionStatus);
  else signInForm.querySelector("input")?.focus();
}

/** @param {string | null} token @param {string} errorMessage */
function applyToken(token, errorMessage = "") {
  setToken(token);
  findElement("#sign-in-error").textContent = errorMessage;
  isStreamConnected = true;
  openView();
}

/** @param {string} search */
function navigateTo(search) {
  if (savedViews.size > 8) savedViews.clear();
  savedViews.set(location.search, { nodes: [...main.childNodes], renderTime, scrollY, focusedHref: search });
  savedViews.delete(search);
  history.pushState(null, "", search === "?" ? location.pathname : search);
  openView();
}

function openLocation() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return openView();
  // Remove the token from the address bar, so that a shared URL does not contain it.
  history.replaceState(null, "", location.pathname + location.search);
  applyToken(token);
}

document.addEventListener("click", (event) => {
  const href = event.target instanceof Element && event.target.closest("a")?.getAttribute("href");
  if (!href || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  navigateTo(href);
  main.focus({ preventScroll: true });
});
filterForm.addEventListener("submit", (event) => {
  event.preventDefault();
  const fields = [...new FormData(filterForm)].map(([name, value]) => [name, String(value).trim()]);
  navigateTo(`?${new URLSearchParams(fields.filter(([, value]) => value !== ""))}`);
});
signInForm.addEventListener("submit", (event) => {
  event.preventDefault();
  const token = String(new FormData(signInForm).get("token"));
  signInForm.reset();
  applyToken(token);
});
findElement("#sign-out").addEventListener("click", () => applyToken(null));
document.addEventListener("visibilitychange", refreshView);
addEventListener("popstate", openLocation);

history.scrollRestoration = "manual";
openLocation();
followEvents(refreshView, (isConnected) => {
  isStreamConnected = isConnected;
  updateConnectionStatus();
  refreshView();
});
