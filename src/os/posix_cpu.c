#include "os/cpu.h"

#include <unistd.h>

#ifdef __linux__
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TEXT_SIZE = 4096
};

static bool read_text(const char *folder, const char *name, char text[TEXT_SIZE]) {
    char path[TEXT_SIZE + 64];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    ssize_t size = read(descriptor, text, TEXT_SIZE - 1);
    close(descriptor);
    text[size > 0 ? size : 0] = '\0';
    return size > 0;
}

// The quota of one cgroup in whole CPUs, rounded up. "max" and -1 mean that there is none.
static long quota_of(const char *folder) {
    char text[TEXT_SIZE], *rest;
    long quota = 0, period = 0;
    if (read_text(folder, "cpu.max", text)) {
        quota = strtol(text, &rest, 10);
        period = strtol(rest, NULL, 10);
    } else if (read_text(folder, "cpu.cfs_quota_us", text)) {
        quota = strtol(text, NULL, 10);
        period = read_text(folder, "cpu.cfs_period_us", text) ? strtol(text, NULL, 10) : 0;
    }
    return quota > 0 && period > 0 ? (quota - 1) / period + 1 : LONG_MAX;
}

// The smallest quota of a cgroup and its ancestors. The cgroup is the one that follows `marker` in
// `memberships`, and its hierarchy is mounted at `mount`.
static long smallest_quota(const char *memberships, const char *marker, const char *mount) {
    const char *line = strstr(memberships, marker);
    const char *group = line ? line + strlen(marker) : "";
    char folder[TEXT_SIZE];
    (void)snprintf(folder, sizeof folder, "%s%.*s", mount, (int)strcspn(group, "\n"), group);
    long smallest = LONG_MAX;
    for (;;) {
        long quota = quota_of(folder);
        smallest = quota < smallest ? quota : smallest;
        char *slash = strrchr(folder + strlen(mount), '/');
        if (!slash)
            return smallest;
        *slash = '\0';
    }
}

static long usable_cpus(void) {
    cpu_set_t allowed;
    long count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    char memberships[TEXT_SIZE];
    if (!read_text("/proc/self", "cgroup", memberships))
        return count;
    const long quotas[] = {smallest_quota(memberships, "0::", "/sys/fs/cgroup"),
                           smallest_quota(memberships, "cpuacct:", "/sys/fs/cgroup/cpu")};
    for (size_t i = 0; i < sizeof quotas / sizeof *quotas; i++)
        count = quotas[i] < count ? quotas[i] : count;
    return count;
}
#else
static long usable_cpus(void) {
    return sysconf(_SC_NPROCESSORS_ONLN);
}
#endif

unsigned tg_cpu_count(void) {
    long count = usable_cpus();
    return count < 1 ? 1 : (unsigned)count;
}
