#include "read/xplane/logdir.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"

#include <errno.h>

// Each host names the run's folder by its own clock as it saves, so those of one job can differ by this much.
#define SAME_SAVE (5 * SECOND)

Str host_in_name(Str path) {
    Str name = without_compression(path_name(path));
    return str_ends(name, ".xplane.pb") ? (Str){name.data, name.length - strlen(".xplane.pb")} : (Str){0};
}

// "2026_01_31_23_59_59", as if it were UTC; UNKNOWN for any other name.
static int64_t date_in_name(const char *name) {
    struct tm date = {0};
    const char *end = strptime(name, "%Y_%m_%d_%H_%M_%S", &date);
    bool is_date = end && !*end && date.tm_year >= 70 && date.tm_year <= 200;
    return is_date ? timegm(&date) * SECOND : UNKNOWN;
}

// The hosts that saved at once.
typedef struct {
    Interner hosts;
    int64_t first_date, last_date;
} ProfileSave;

// A host that saves again starts another run.
static bool add_folder(Arena *arena, ProfileSave *save, const char *folder, int64_t date, bool *is_same_run) {
    TextVec names = {0};
    TRY(list_folder_if_any(arena, folder, &names));
    *is_same_run = date == UNKNOWN || date - save->last_date <= SAME_SAVE;
    for (size_t i = 0; i < names.count; i++) {
        Str host = host_in_name(str(names.items[i]));
        *is_same_run &= !host.data || intern_find(&save->hosts, host) == NO_ROW;
    }
    for (size_t i = 0; i < names.count && *is_same_run; i++) {
        Str host = host_in_name(str(names.items[i]));
        if (host.data) TRY(intern(arena, &save->hosts, host, &(uint32_t){0}));
    }
    if (*is_same_run) save->last_date = date;
    return true;
}

static bool find_dated_save(Arena *arena, Str folder, int64_t own_date, ProfileSave *save) {
    const char *parent = text_copy(arena, path_folder(folder));
    TextVec names = {0};
    I64Vec dates = {0};
    TRY(parent);
    TRY(list_folder_if_any(arena, parent, &names));
    size_t first = 0;
    for (size_t i = 0; i < names.count; i++) {
        int64_t date = date_in_name(names.items[i]);
        if (date == UNKNOWN) continue;
        if (dates.count && date <= own_date && date - vec_last(&dates) > SAME_SAVE) first = dates.count;
        names.items[dates.count] = names.items[i];
        TRY(vec_push(arena, &dates, date));
    }
    for (size_t i = first; i < dates.count;) {
        bool is_same_run;
        if (interner_count(&save->hosts) == 0) save->first_date = save->last_date = dates.items[i];
        TRY(add_folder(arena, save, path_join(arena, parent, names.items[i]), dates.items[i], &is_same_run));
        if (!is_same_run && dates.items[i] > own_date) break;
        if (is_same_run)
            i++;
        else
            *save = (ProfileSave){0};
    }
    return true;
}

// Outside a run's folder, files side by side are as likely to be a "before" and an "after" as two hosts.
static bool rank_among_hosts(Arena *arena, Part *part, const char *folder) {
    const char *own = text_copy(arena, host_in_name(str(part->path)));
    int64_t date = date_in_name(path_name(str(folder)).data);
    ProfileSave save = {0};
    TRY(own);
    if (date != UNKNOWN)
        TRY(find_dated_save(arena, str(folder), date, &save));
    else if (str_is(path_name(path_folder(str(folder))), "profile"))
        TRY(add_folder(arena, &save, folder, UNKNOWN, &(bool){0}));
    part->first_time = save.first_date;
    if (interner_count(&save.hosts) < 2) return true;
    part->world_size = (int64_t)interner_count(&save.hosts);
    part->rank = 0;
    for (uint32_t i = 0; i < interner_count(&save.hosts); i++)
        part->rank += strverscmp(interned(&save.hosts, i).data, own) < 0;
    return true;
}

static bool add_twins(Arena *arena, Arena *scratch, Part *part, const char *folder) {
    Str own = host_in_name(str(part->path));
    TextVec names = {0};
    TRY(list_folder_if_any(scratch, folder, &names));
    for (size_t i = 0; i < names.count; i++) {
        Str name = str(names.items[i]);
        bool is_own = name.length > own.length && str_equal((Str){name.data, own.length}, own);
        if (!(is_own && str_is(without_compression(str_skip(name, own.length)), ".trace.json")) &&
            !str_starts(name, "perfetto_trace.json"))
            continue;
        const char *twin = path_join(arena, folder, names.items[i]);
        TRY(twin && vec_push(arena, &part->companions, twin));
    }
    return true;
}

bool place_in_logdir(Arena *arena, Part *part) {
    Str host = host_in_name(str(part->path));
    if (!host.data) return true;
    // Without the suffix, so that a compressed copy is known for one.
    part->process = (int64_t)(hash_bytes(part->path, (size_t)(host.data + host.length - part->path)) >> 1);
    Arena scratch = {0};
    const char *folder = text_copy(&scratch, path_folder(str(part->path)));
    char *real = folder ? realpath(folder, NULL) : NULL;
    bool done = folder && (real || errno != ENOMEM) && add_twins(arena, &scratch, part, folder) &&
                (!real || rank_among_hosts(&scratch, part, real));
    free(real);
    arena_free(&scratch);
    return done;
}

bool is_sign_of_logdir(Str path) { return str_has(path, "plugins/profile"); }
