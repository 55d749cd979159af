# Builds the worker on the last release's library, in the directory of that release's sources. Its
# own build would spend longer in autoreconf and configure than this does in all.

here := $(dir $(lastword $(MAKEFILE_LIST)))
packages := hiredis glib-2.0 openssl
CPPFLAGS := -D_GNU_SOURCE -DPACKAGE_VERSION='"release"' -Iinclude -Isrc
CPPFLAGS += $(shell pkg-config --cflags $(packages))
CFLAGS := -std=c11 -pthread
sources := $(filter-out src/cli/%,$(wildcard src/*/*.c)) src/store/lua/embedded.c

worker: $(here)worker.c $(sources:.c=.o)
	$(CC) $(CPPFLAGS) $(CFLAGS) -o $@ $^ $(shell pkg-config --libs $(packages))

srcdir := .
MKDIR_P := mkdir -p
include src/store/lua/lua.am
