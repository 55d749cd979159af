/* Linked, under AddressSanitizer alone, into each program that forks while it has threads.
 *
 * That sanitizer does not take its allocator's locks for a fork, so a child can inherit one that is
 * held, and hang. A fork therefore waits until every other thread is asleep. This handler is the
 * first to be installed and so the last to run, when the library's has stopped its callers. */
#include <dirent.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    LONGEST_WAIT_MS = 2000
};

static bool is_awake(const char *thread)
{
    char text[512];
    snprintf(text, sizeof text, "/proc/self/task/%s/stat", thread);
    FILE *file = fopen(text, "re");
    if (!file)
        return false;
    const char *name_end = fgets(text, sizeof text, file) ? strrchr(text, ')') : NULL;
    fclose(file);
    return name_end && name_end[2] != 'S';
}

static bool is_alone_awake(void)
{
    int awake = 0;
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return true;
    for (const struct dirent *entry; (entry = readdir(threads));)
        awake += entry->d_name[0] != '.' && is_awake(entry->d_name);
    closedir(threads);
    return awake <= 1;
}

/* Twice in a row, since one thread may wake another that has been looked at already. */
static void await_quiet(void)
{
    for (int waited_ms = 0, quiet_looks = 0; quiet_looks < 2 && waited_ms < LONGEST_WAIT_MS;) {
        quiet_looks = is_alone_awake() ? quiet_looks + 1 : 0;
        if (quiet_looks == 0) {
            usleep(1000);
            waited_ms++;
        }
    }
}

__attribute__((constructor)) static void install(void)
{
    pthread_atfork(await_quiet, NULL, NULL);
}
