#include "record/cores.h"

#include "base/files.h"
#include "base/threads.h"

static bool lists(Str commas, const char *name) {
    while (commas.length)
        if (str_is(str_take(&commas, ','), name)) return true;
    return false;
}

static int64_t quota_in(Gauge *gauge, Str folder, bool is_unified) {
    int64_t values[2];
    read_integers(read_once(gauge, "%.*s/%s", STR_ARGS(folder), is_unified ? "cpu.max" : "cpu.cfs_quota_us"), values,
                  2);
    if (!is_unified) read_integers(read_once(gauge, "%.*s/cpu.cfs_period_us", STR_ARGS(folder)), &values[1], 1);
    return values[0] > 0 && values[1] > 0 ? (values[0] - 1) / values[1] + 1 : INT64_MAX;
}

// `mount` is a line of mountinfo, whose fourth and fifth fields are the cgroup at its top and its place.
static int64_t quota_under(Gauge *gauge, Str mount, Str groups) {
    const char *separator = str_find(mount, " - ");
    Str about = separator ? str_between(separator + 3, mount.data + mount.length) : STR(""),
        type = str_take_word(&about), top = {0};
    str_take_word(&about);
    bool is_unified = str_is(type, "cgroup2");
    if (!is_unified && !(str_is(type, "cgroup") && lists(str_take_word(&about), "cpu"))) return INT64_MAX;
    for (int field = 0; field < 4; field++) top = str_take_word(&mount);
    Str place = str_take_word(&mount);
    int64_t least = INT64_MAX;
    while (groups.length) {
        Str path = str_take(&groups, '\n');
        str_take(&path, ':');
        Str controllers = str_take(&path, ':');
        if (is_unified ? controllers.length > 0 : !lists(controllers, "cpu")) continue;
        if (top.length > 1 && path.length >= top.length && str_equal((Str){path.data, top.length}, top))
            path = str_skip(path, top.length);
        const char *full = text_format(&gauge->arena, "%.*s%.*s", STR_ARGS(place), STR_ARGS(path));
        for (Str folder = str(full); folder.length >= place.length && folder.length > 1; folder = path_folder(folder))
            least = min_i64(least, quota_in(gauge, folder, is_unified));
    }
    return least;
}

int64_t usable_cores(Gauge *gauge) {
    Str groups = str(text_copy(&gauge->arena, read_once(gauge, "/proc/self/cgroup")));
    int64_t cores = (int64_t)allowed_cpu_count();
    for (Str mounts = str(text_copy(&gauge->arena, read_once(gauge, "/proc/self/mountinfo"))); mounts.length;)
        cores = min_i64(cores, quota_under(gauge, str_take(&mounts, '\n'), groups));
    return cores;
}
