// A testnet preloads this into the processes that it starts, to give each a host whose disk and clocks can go wrong.
//
// QUORATE_TESTNET_HOST names that host's folder. `host.rs` writes its conditions, and `power_cut.rs` reads its syncs.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000

// Times are in nanoseconds.
struct conditions {
    int64_t wall_ahead;
    // What both clocks had gained when the true steady one read `since`, and how many millionths they gain from then on.
    int64_t gained, since, drift;
    int64_t sync_delay, sync_fails, free_bytes;
};

// The runner fills the copy that is not in use, and then switches.
struct shared {
    _Atomic int64_t current;
    struct conditions copies[2];
};

// The file `synced` has one for each inode.
struct mark {
    int64_t born, synced_bytes;
};

static struct shared *shared;
static int marks = -1;
static int (*true_clock)(clockid_t, struct timespec *);

__attribute__((constructor)) static void load(void) {
    true_clock = dlsym(RTLD_NEXT, "clock_gettime");
    const char *name = getenv("QUORATE_TESTNET_HOST");
    const int folder = name ? open(name, O_DIRECTORY | O_CLOEXEC) : -1;
    const int file = openat(folder, "conditions", O_RDONLY | O_CLOEXEC);
    void *mapped = mmap(NULL, sizeof *shared, PROT_READ, MAP_SHARED, file, 0);
    if (mapped != MAP_FAILED) {
        shared = mapped;
        marks = openat(folder, "synced", O_RDWR | O_CLOEXEC);
        close(openat(folder, "loaded", O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    }
    close(file);
    close(folder);
}

static struct conditions conditions(void) {
    return shared ? shared->copies[shared->current & 1] : (struct conditions){.free_bytes = INT64_MAX};
}

static int64_t nanoseconds(struct timespec time) { return (int64_t)time.tv_sec * SECOND + time.tv_nsec; }

static struct timespec as_time(int64_t count) { return (struct timespec){count / SECOND, count % SECOND}; }

// A new drift takes a moment to arrive, and a steady clock must not go back meanwhile.
static int64_t never_back(int64_t reading) {
    static _Atomic int64_t latest;
    int64_t before = latest;
    while (before < reading && !atomic_compare_exchange_weak(&latest, &before, reading)) {
    }
    return before < reading ? reading : before;
}

// CLOCK_MONOTONIC stays true, since the kernel is given deadlines by it.
int clock_gettime(clockid_t clock, struct timespec *time) {
    const int failed = true_clock ? true_clock(clock, time) : (int)syscall(SYS_clock_gettime, clock, time);
    if (failed || !shared || (clock != CLOCK_REALTIME && clock != CLOCK_BOOTTIME)) {
        return failed;
    }
    const struct conditions now = conditions();
    struct timespec steady;
    true_clock(CLOCK_BOOTTIME, &steady);
    const int64_t drifted = nanoseconds(*time) + now.gained + (nanoseconds(steady) - now.since) / 1000 * now.drift / 1000;
    *time = as_time(clock == CLOCK_REALTIME ? drifted + now.wall_ahead : never_back(drifted));
    return 0;
}

static void mark_synced(const struct statx *file) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const struct mark new = {file->stx_btime.tv_sec * SECOND + file->stx_btime.tv_nsec, (int64_t)file->stx_size};
    const off64_t place = (off64_t)((uint32_t)file->stx_ino * (uint64_t)sizeof new);
    struct mark old = {0};
    pthread_mutex_lock(&lock);
    if (pread64(marks, &old, sizeof old, place) <= 0 || old.born != new.born || old.synced_bytes < new.synced_bytes) {
        syscall(SYS_pwrite64, marks, &new, sizeof new, place);
    }
    pthread_mutex_unlock(&lock);
}

static int synchronize(long call, int descriptor) {
    const struct conditions now = conditions();
    // Only what was written before the call is sure to be covered.
    struct statx file;
    const int known = statx(descriptor, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &file) == 0;
    struct timespec delay = as_time(now.sync_delay);
    while (now.sync_delay && nanosleep(&delay, &delay)) {
    }
    if (now.sync_fails) {
        errno = EIO;
        return -1;
    }
    const int failed = (int)syscall(call, descriptor);
    if (!failed && known && S_ISREG(file.stx_mode)) {
        mark_synced(&file);
    }
    return failed;
}

int fsync(int descriptor) { return synchronize(SYS_fsync, descriptor); }

int fdatasync(int descriptor) { return synchronize(SYS_fdatasync, descriptor); }

// The log is taken to be on another disk.
static int is_full(int descriptor) {
    struct stat file;
    const int full = !conditions().free_bytes && descriptor > 2 && !fstat(descriptor, &file) && S_ISREG(file.st_mode);
    errno = full ? ENOSPC : errno;
    return full;
}

ssize_t write(int descriptor, const void *bytes, size_t count) {
    return is_full(descriptor) ? -1 : syscall(SYS_write, descriptor, bytes, count);
}

#define CAP_FREE_SPACE(name)                                                             \
    int name(const char *path, struct name *volume) {                                    \
        int (*real)(const char *, struct name *) = dlsym(RTLD_NEXT, #name);              \
        const int failed = real(path, volume);                                           \
        const uint64_t blocks = failed ? 0 : conditions().free_bytes / volume->f_frsize; \
        if (!failed && blocks < volume->f_bavail) {                                      \
            volume->f_bavail = volume->f_bfree = blocks;                                 \
        }                                                                                \
        return failed;                                                                   \
    }

CAP_FREE_SPACE(statvfs)
CAP_FREE_SPACE(statvfs64)
