// Preloaded into a process under test, to move its wall clock and to list what it syncs.
//
// CLOCK_FILE holds the seconds to add, and is read at every call. SYNC_FILE gets the path of each synced file.

#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    const char *name = clock == CLOCK_REALTIME ? getenv("CLOCK_FILE") : NULL;
    int file = name ? open(name, O_RDONLY | O_CLOEXEC) : -1;
    if (file >= 0) {
        char text[32] = {0};
        time->tv_sec += read(file, text, sizeof text - 1) > 0 ? atol(text) : 0;
        close(file);
    }
    return result;
}

int fsync(int synced) {
    const char *name = getenv("SYNC_FILE");
    int file = name ? open(name, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (file >= 0) {
        char link[32], path[4096] = {0};
        snprintf(link, sizeof link, "/proc/self/fd/%d", synced);
        if (readlink(link, path, sizeof path - 1) > 0) dprintf(file, "%s\n", path);
        close(file);
    }
    return (int)syscall(SYS_fsync, synced);
}
