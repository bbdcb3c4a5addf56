-- The held-out workload: a tool that parses log lines, filters them by compiled queries and summarises windows.
local state = 99
local function pick(n) state = (state * 48271) % 2147483647 return state % n + 1 end

local paths, verbs = {"/", "/login", "/cart/items", "/search", "/static/app.js"}, {"get", "post", "put"}
local function lines(count)
  return coroutine.wrap(function()
    for second = 1, count do
      coroutine.yield(string.format("%d host%d %s %s?page=%d&user=u%d %d", second, pick(9), verbs[pick(3)]:upper(),
        paths[pick(5)], pick(30), pick(200), pick(900)))
    end
  end)
end

local Tally = setmetatable({}, {__call = function(class) return setmetatable({counts = {}, sum = 0}, class) end})
Tally.__index = Tally
function Tally:add(key, millis) self.counts[key], self.sum = (self.counts[key] or 0) + 1, self.sum + millis end
function Tally:__tostring()
  local rows = {}
  for key, count in pairs(self.counts) do rows[#rows + 1] = {key = key, count = count} end
  table.sort(rows, function(a, b) return a.count > b.count or a.count == b.count and a.key < b.key end)
  for i, row in ipairs(rows) do rows[i] = row.key .. "=" .. row.count end
  return table.concat(rows, " ") .. " " .. math.floor(self.sum / 7)
end

local function query(limit)
  local source = ("slow > LIMIT and verb ~= 'PUT' or page == 3"):gsub("%a+",
    {slow = "e.millis", LIMIT = tostring(limit), verb = "e.verb", page = "tonumber(e.query.page)"})
  return load("local e = ... local fields = {'a', b = 2} if not e then error('no entry') end return " .. source)
end

local tally, filter, digest = Tally(), query(100), 0
for line in lines(tonumber(arg[1])) do
  local second, host, verb, path, rest, millis = line:match("^(%d+) (%w+) (%u+) ([^?]+)%?(%S+) (%d+)$")
  local entry = {host = host, verb = verb, millis = tonumber(millis), query = {}}
  for key, value in rest:gmatch("(%a+)=(%w+)") do entry.query[key] = value end
  if select(2, pcall(filter, entry)) then tally:add(host .. path:sub(1, 5), entry.millis) end
  if tonumber(second) % 6 == 0 then
    local summary = tostring(tally)
    for i = 1, #summary, 5 do digest = (digest * 33 ~ summary:byte(i)) & 0xffffff end
    tally, filter = Tally(), query(pick(800))
  end
end
print(digest)
