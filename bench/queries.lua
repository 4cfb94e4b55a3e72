-- For wrk: typical scheduler queries, one request every 5 ms. The script's argument is the number of slices.
local slices, count = 0, 0

function init(args)
  slices = tonumber(args[1])
end

function delay()
  return 5
end

function request()
  count = count + 1
  local slice = "/v1/slices/sim-" .. math.random(slices)
  local targets = { "/v1/counts?type=v5p", slice, "/v1/counts?selector=slicewatch/simulated", "/v1/capacity" }
  return wrk.format("GET", targets[count % #targets + 1])
end
