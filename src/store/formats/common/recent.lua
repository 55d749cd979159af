-- Ids that only have to be known until no retry can come. They stay in the library's memory for
-- five minutes or more, and then go a whole table at a time.
--
-- takes common/clock: steady
-- gives: remember recall

local newer, older, turned_at = {}, {}, 0

function remember(id)
    if steady - turned_at > 300000 then
        newer, older, turned_at = {}, newer, steady
    end
    newer[id] = true
end

function recall(id)
    return newer[id] or older[id]
end
