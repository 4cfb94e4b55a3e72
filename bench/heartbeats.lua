-- For wrk: the heartbeats of hosts h0 to hN-1, round-robin. N is the script's argument.
local heartbeats, last_index = {}, 0

function init(args)
  for host = 0, tonumber(args[1]) - 1 do
    wrk.headers["Slicewatch-Host-Key"] = string.format("%064d", host)
    heartbeats[host + 1] = wrk.format("POST", "/v1/hosts/h" .. host .. "/heartbeat?revision=0123456789abcdef", nil, "")
  end
end

function request()
  last_index = last_index % #heartbeats + 1
  return heartbeats[last_index]
end
