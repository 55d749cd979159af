# Writes the C and C++ blocks of Markdown pages into the directory `out`, as files to compile.
#
# A block with a main() stands alone, and the blocks of the API reference make one header between
# them. Any other is a fragment, which may use what fragment.h declares: the inside of a type's
# definition if it sets a field, functions if it defines one, or else the body of a function,
# which may follow one static definition.

function write(file, before, after) {
    file = out "/" file "." language
    printf "%s\n#line %d \"%s\"\n%s%s\n", before, first_line, FILENAME, code, after >>file
    close(file)
}

function write_block(name, prelude) {
    name = "block" ++blocks
    prelude = "#include \"fragment.h\"\n"
    if (FILENAME == "doc/api.md")
        write("api", "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>", "")
    else if (code ~ /int main\(/)
        write(name, "", "")
    else if (code ~ /(^|\n)\.[a-z_]+ = /)
        write(name, prelude "lk_type_def_t definition = {", "};")
    else if (code ~ /\)\n\{\n/)
        write(name, prelude, "")
    else if (code ~ /^static / && sub(/\n};\n/, "\n}; int fragment(void) {\n", code))
        write(name, prelude, "return 0; }")
    else
        write(name, prelude "int fragment(void) {", "return 0; }")
}

language && /^ *```/ {
    write_block()
    language = ""
    next
}

language {
    code = code $0 "\n"
}

/^ *```(c|cpp|c\+\+)$/ {
    language = $1 == "```c" ? "c" : "cpp"
    first_line = FNR + 1
    code = ""
}
