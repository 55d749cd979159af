#include "cli/command.h"

#include "cli/report.h"

#include <inttypes.h>
#include <time.h>

cli_globals_t cli_globals;

/* The later source wins: the environment, the file, then --url. */
static lk_status_t connect_with(const char *lazily, lk_client_t **out)
{
    const char *from_environment = g_getenv("LATCHKEY_URL");
    lk_config_t *config = lk_config_new();
    lk_status_t status = LK_OK;
    if (cli_globals.url == NULL && from_environment != NULL && *from_environment != '\0')
        status = lk_config_set(config, "url", from_environment);
    if (status == LK_OK && cli_globals.config != NULL)
        status = lk_config_load(config, cli_globals.config);
    if (status == LK_OK && cli_globals.url != NULL)
        status = lk_config_set(config, "url", cli_globals.url);
    /* An application's file may leave callbacks to a loop that this program does not have. */
    if (status == LK_OK)
        status = lk_config_set(config, "callback_threads", "1");
    if (status == LK_OK)
        status = lk_config_set(config, "lazy_connect", lazily);
    if (status == LK_OK)
        status = lk_connect_config(config, out);
    lk_config_free(config);
    return status;
}

int cli_connect(lk_client_t **out)
{
    return cli_check(connect_with("false", out));
}

lk_status_t cli_connect_lazily(lk_client_t **out)
{
    return connect_with("true", out);
}

bool cli_read_count(const char *option, const char *value, uint64_t least, uint64_t most,
                    uint64_t *out)
{
    guint64 number = 0;
    if (value == NULL)
        return true;
    if (!g_ascii_string_to_unsigned(value, 10, least, most, &number, NULL)) {
        cli_misuse("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"", option,
                   least, most, value);
        return false;
    }
    *out = number;
    return true;
}

bool cli_read_seconds(const char *option, const char *value, int64_t least_ms, int64_t *out_ms)
{
    if (value == NULL)
        return true;
    char *end = NULL;
    const double ms = g_ascii_strtod(value, &end) * 1000;
    if (end == value || *end != '\0' || !(ms >= (double)least_ms && ms <= LK_LEASE_MAX_MS)) {
        cli_misuse("%s takes a number of seconds from %g to %" PRId64 ", not \"%s\"", option,
                   (double)least_ms / 1000, (int64_t)LK_LEASE_MAX_MS / 1000, value);
        return false;
    }
    *out_ms = (int64_t)(ms + 0.5);
    return true;
}

int64_t cli_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
