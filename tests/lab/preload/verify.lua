-- For wrk: compares every response with ./file.
local expected = assert(io.open("file")):read("*a")
local threads = {}
verified, wrong = 0, 0

function setup(thread) table.insert(threads, thread) end

function delay() return 300 end

function response(status, _, body)
  if status == 200 and body == expected then verified = verified + 1 else wrong = wrong + 1 end
end

function done(summary)
  local errors = 0
  for _, count in pairs(summary.errors) do errors = errors + count end
  for _, thread in ipairs(threads) do
    print(("verified %d, wrong %d, errors %d"):format(thread:get("verified"), thread:get("wrong"), errors))
  end
end
