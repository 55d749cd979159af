# Turns the public headers into the API reference. A comment at the margin that begins a paragraph
# becomes prose, under the name of what it describes, and the rest is shown as code.

function flush(name) {
    if ((prose != "" || code ~ definition) &&
        match(code, /\(\*lk_[a-z_]+\)|lk_[a-z_]+\(|(struct|enum) lk_[a-z_]+/)) {
        name = substr(code, RSTART, RLENGTH)
        sub(/^(struct|enum) .*/, "&_t", name)
        gsub(/^(struct|enum) |[(*)]/, "", name)
        printf "\n### `%s`\n", name
    }
    if (prose != "")
        printf "\n%s", prose
    if (code != "")
        printf "\n```c\n%s```\n", code
    prose = code = ""
}

BEGIN {
    definition = "^typedef (struct|enum) [a-z_]+ [{]"
    print "# API reference\n"
    print "`./dev reference` writes this page from the headers in `include/latchkey/`."
    print "[cpp.md](cpp.md) has the C++ interface."
}

FNR == 1 {
    flush()
    header = FILENAME
    sub(/.*\//, "", header)
    printf "\n## %s\n", header
}

/^$/ {
    # Declarations with no comment of their own join the block before them.
    if (code == "")
        flush()
    gap = 1
    next
}

/^#(if|else|endif|include|define (LATCHKEY_|LK_API|LK_MUST_CHECK|LK_APPENDED))/ {
    next
}

gap && (/^\/\*/ || $0 ~ definition) {
    flush()
}

in_comment || (code == "" && /^\/\*/) {
    gap = 0
    in_comment = !/\*\/$/
    if ($0 != " */") {
        gsub(/^\/\* |^ \*( |$)| \*\/$/, "")
        prose = prose $0 "\n"
    }
    next
}

{
    if (gap && code != "")
        code = code "\n"
    gap = 0
    sub(/LK_APPENDED /, "")
    # Continuation lines move left by as much as the first one does.
    if (/^[^ ]/)
        shift = match($0, /^LK_API (LK_MUST_CHECK )?/) ? RLENGTH : 0
    code = code substr($0, shift + 1) "\n"
}

END {
    flush()
}
