#include "harness/support.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void test_die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_printerr("harness: %s\n", g_strdup_vprintf(format, arguments));
    va_end(arguments);
    abort();
}

int64_t test_now_ms(void)
{
    return g_get_monotonic_time() / 1000;
}

void test_sleep_ms(int64_t duration_ms)
{
    if (duration_ms > 0)
        g_usleep((gulong)duration_ms * 1000);
}

char *test_dir_new(void)
{
    GError *error = NULL;
    char *path = g_dir_make_tmp("latchkey-XXXXXX", &error);
    if (!path)
        test_die("%s", error->message);
    return path;
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status,
                        G_GNUC_UNUSED int kind, G_GNUC_UNUSED struct FTW *position)
{
    return remove(path);
}

void test_dir_free(char *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    g_free(path);
}

void *test_map_file(const char *path, size_t size)
{
    const int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, (off_t)size) != 0)
        test_die("cannot make %s", path);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    return memory;
}

char *test_built_path(const char *name)
{
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *directory = g_path_get_dirname(program);
    return g_build_filename(directory, "..", name, NULL);
}
