-- The profiled workload: a service that decodes requests, applies rules, keeps a cache and renders replies.
local state = 7
local function random(n) state = (state * 1103515245 + 12345) % 2147483648 return state // 65536 % n + 1 end

local function encode(value)
  if type(value) == "string" then return string.format("%q", value) end
  if type(value) ~= "table" then return tostring(value) end
  local keys, parts = {}, {}
  for key in pairs(value) do keys[#keys + 1] = key end
  table.sort(keys)
  for _, key in ipairs(keys) do table.insert(parts, "[" .. encode(key) .. "]=" .. encode(value[key])) end
  return "{" .. table.concat(parts, ",") .. "}"
end

local Cache = {}
Cache.__index = Cache
function Cache.new(size) return setmetatable({size = size, keys = {}, values = {}}, Cache) end
function Cache:get(key, make)
  if not self.values[key] then
    if #self.keys == self.size then self.values[table.remove(self.keys, 1)] = nil end
    self.keys[#self.keys + 1], self.values[key] = key, make(key)
  end
  return self.values[key]
end

local Money = {}
Money.__add = function(a, b) return setmetatable({cents = a.cents + b.cents}, Money) end
Money.__lt = function(a, b) return a.cents < b.cents end
Money.__tostring = function(a) return ("%d.%02d"):format(a.cents // 100, a.cents % 100) end

local goods = {"bolt", "nut", "washer", "hinge", "bracket", "spring", "gear"}
local requests = coroutine.wrap(function()
  for id = 1, tonumber(arg[1]) do
    local lines = {}
    for i = 1, random(3) do lines[i] = {name = goods[random(#goods)], count = random(20), cents = random(999)} end
    coroutine.yield(encode({id = id, customer = "c" .. random(40), lines = lines}))
  end
end)

local rules, digest = Cache.new(8), 0
for text in requests do
  local order = load("return " .. text)()
  local rule = rules:get(order.customer, function(name)
    return load(("local line = ... if line.count > %d then return line.cents * 9 // 10 end " ..
      "for i = 1, 2 do if line.cents < i then error('too cheap') end end return line.cents"):format(name:match("%d+")))
  end)
  local total = setmetatable({cents = 0}, Money)
  for _, line in ipairs(order.lines) do
    local ok, cents = pcall(rule, line)
    total = total + setmetatable({cents = ok and math.floor(cents * line.count * 1.2) or 0}, Money)
  end
  local fields = {who = order.customer:upper(), total = tostring(total), first = order.lines[1].name:sub(1, 3)}
  local reply = ("Dear $who, your $first and the rest cost $total."):gsub("%$(%w+)", fields)
  for word in reply:gmatch("%S+") do digest = (digest * 31 + #word + word:byte(-1)) & 0xffffff end
  if reply:find("C1", 1, true) then digest = digest ~ select("#", table.unpack(order.lines)) end
end
print(digest)
