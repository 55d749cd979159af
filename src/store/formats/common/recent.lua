-- Notes that only have to outlive a retry. They stay in the library's memory for five minutes or
-- more, and then go a whole table at a time.

local newer, older, turned_at = {}, {}, 0

local function remember(key, value)
    if now - turned_at > 300000 then
        newer, older, turned_at = {}, newer, now
    end
    newer[key] = value
end

local function recall(key)
    return newer[key] or older[key]
end
