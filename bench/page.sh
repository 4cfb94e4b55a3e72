# shellcheck shell=bash disable=SC2154,SC2034 # the benchmark files share variables
# The page in headless Chromium.

# webdriver PATH JSON
call_webdriver() { curl --silent --noproxy '*' --data "$2" "$driver_url/$1"; }

# Prints the milliseconds from opening the link until the first slices are rendered. Call it in a subshell.
time_page_load() {
  local driver_url=http://127.0.0.1:${BENCH_DRIVER_PORT:-17483} session background_pids=() flags=(--headless --disable-gpu
    --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync
    --disable-dev-shm-usage "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
  ((EUID != 0)) || flags+=(--no-sandbox)
  start_background chromedriver --port="${driver_url##*:}" >/dev/null 2>&1
  wait_until curl --silent --noproxy '*' "$driver_url/status"
  session=session/$(call_webdriver session "$(jq -n '{capabilities: {alwaysMatch: {"goog:chromeOptions": {args: $ARGS.positional}}}}' \
    --args -- "${flags[@]}")" | jq -r .value.sessionId)
  call_webdriver "$session/url" "{\"url\": \"$(slicewatch page 2>/dev/null)\"}" >/dev/null
  call_webdriver "$session/execute/async" '{"args": [], "script": "const done = arguments[0]; (function pollForCard() { document.querySelector(\".card\") ? done(Math.round(performance.now())) : requestAnimationFrame(pollForCard); })();"}' | jq -j .value
  curl --silent --noproxy '*' -X DELETE "$driver_url/$session" >/dev/null
  stop_background_processes
}
