-- Redis runs Lua 5.1 with these libraries.
std = "lua51"
read_globals = {"redis", "struct", "bit", "cjson", "cmsgpack"}
max_line_length = 100
