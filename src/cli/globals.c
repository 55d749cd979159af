#include "cli/globals.h"

cli_globals_t cli_globals;
