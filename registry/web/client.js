// The registry's API client and event stream.

const TOKEN_KEY = "slicewatch-token";
// An event stream has a keep-alive every 5 s.
const TIMEOUT_MS = 12_000;

export class HttpError extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

let clockSkewMs = 0;
export const getRegistryTime = () => Date.now() + clockSkewMs;
/** @param {number} durationMs */
export const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));

export const hasToken = () => localStorage.getItem(TOKEN_KEY) !== null;
/** @param {string | null} token */
export function setToken(token) {
  if (token === null) localStorage.removeItem(TOKEN_KEY);
  else localStorage.setItem(TOKEN_KEY, token.trim());
}

/** @param {string} target @param {AbortSignal} signal @param {Record<string, string>} headers */
async function sendRequest(target, signal, headers = {}) {
  const token = localStorage.getItem(TOKEN_KEY) ?? "";
  if (!/^[!-~]+$/.test(token)) throw new HttpError(401, "a token consists of visible ASCII characters");
  const response = await fetch(target, { signal, headers: { ...headers, Authorization: `Bearer ${token}` } });
  const skewMs = Date.parse(response.headers.get("Date") ?? "") - Date.now();
  if (Math.abs(skewMs - clockSkewMs) > 2000) clockSkewMs = skewMs;
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new HttpError(response.status, problem.detail ?? `HTTP ${response.status}`);
}

/** @param {string[]} path the segments after /v1 @param {Record<string, string>} query @returns {Promise<any>} */
export async function fetchJson(path, query = {}) {
  const target = `v1/${path.map(encodeURIComponent).join("/")}?${new URLSearchParams(query)}`;
  return (await sendRequest(target, AbortSignal.timeout(TIMEOUT_MS))).json();
}

/**
 * Fetches pages of `collection` until it has `maxCount` items or the last page.
 * @param {string} collection @param {Record<string, string>} query @param {number} maxCount @returns {Promise<any[]>}
 */
export async function fetchList(collection, query, maxCount) {
  const items = [];
  for (let cursor = ""; cursor !== null && items.length < maxCount;) {
    const limit = String(Math.min(maxCount - items.length, 10_000));
    /** @type {any} */
    const page = await fetchJson([collection], { ...query, after: cursor, limit });
    items.push(...page[collection]);
    cursor = page.next;
  }
  return items;
}

/**
 * Reads the event stream and reconnects forever. It uses fetch because EventSource cannot send a token.
 * @param {() => void} onData @param {(isConnected: boolean) => void} onConnectionChange
 */
export async function followEvents(onData, onConnectionChange) {
  for (;;) {
    const controller = new AbortController();
    let idleTimer = setTimeout(() => controller.abort(), TIMEOUT_MS);
    try {
      const response = await sendRequest("v1/events", controller.signal, { Accept: "text/event-stream" });
      const reader = response.body?.getReader();
      onConnectionChange(true);
      // Keep-alives also call `onData`, which refreshes ages and data without events, such as a chip's holders.
      while (reader && !(await reader.read()).done) {
        clearTimeout(idleTimer);
        idleTimer = setTimeout(() => controller.abort(), TIMEOUT_MS);
        onData();
      }
    } catch {
      // The next refresh fails in the same way and displays the error.
    }
    clearTimeout(idleTimer);
    onConnectionChange(false);
    await sleep(1000);
  }
}
