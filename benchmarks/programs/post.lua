-- Posts the file that follows `--`, and ends with a line of: replies, microseconds, p99, faults.
-- wrk counts a status over 399 as a fault. Reading replies here would slow it down, so a redirect is
-- caught by the plain request that follows each round.

function init(args)
  wrk.method = "POST"
  wrk.body = io.open(args[1], "rb"):read("*a")
end

function done(summary, latency)
  local errors = summary.errors
  local faults = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format("%d %d %d %d", summary.requests, summary.duration, latency:percentile(99), faults))
end
