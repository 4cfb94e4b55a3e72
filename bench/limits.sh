# shellcheck shell=bash disable=SC2154 # the benchmark files share variables
# The size limits, with the registry's memory limited.

bench_limits() {
  local limit_mib=2048 error_detail
  echo "At the limits, with $limit_mib MiB for the registry's data"
  start_registry
  prlimit --pid "$registry_pid" --data=$((limit_mib << 20))
  start_load sim v5p-131072:15 --connections 64
  start_load single v5p-8:4240 --connections 64
  print_row "250,000 hosts, most in slices of 16,384" "$(get_memory_mib "$registry_pid" Anonymous) MiB"
  error_detail=$(call_api '/v1/hosts/x?revision=1' -X PUT --oauth2-bearer "$(<"$state_directory/tokens/agent")" -H 'Slicewatch-Host-Key: k' \
    --data '{"host_id":"x","hostname":"x","cpus":1,"memory_bytes":1,"chips":[]}' | jq -r .detail)
  print_row "One more" "$error_detail"
  measure_operation "Reserve 131,072 workers, in ms" time_requests 1 201 PUT /v1/reservations/r '{"type":"v5p-131072","slices":8}'
  measure_operation "Their targets" time_requests 1 200 GET '/v1/targets?port=1'
  measure_operation "A request of 10,000 bundles" time_requests 1 201 PUT /v1/requests/r "$(write_bundle_request 10000 1)"
  wrk -t 1 -c 256 -d 5s --timeout 10s -H "Authorization: Bearer $(<"$state_directory/tokens/reader")" "$registry_url/v1/targets?port=1" >/dev/null
  print_row "Then 256 clients request all targets at once" \
    "$(awk '/VmHWM/ { printf "%.0f", $2 / 1024 }' "/proc/$registry_pid/status") MiB at the peak; $(count_slices intact) of 4255 slices intact"
}
