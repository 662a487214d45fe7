#include "engine/discover/grouping.h"

#include "base/clock.h"
#include "base/files.h"
#include "engine/discover/asides.h"

// The ranks of one job profile the same steps, so their traces start within this, badly set clocks included.
#define SAME_JOB (900 * SECOND)

typedef struct {
    FoundRun run;
    const char *root;
    Str folder;
    bool spans_folders;
} FileGroup;

typedef enum { APART, NEW_RANK, NEW_CAPTURE, COPY } GroupFit;

static int64_t rank_of(const Part *part) { return part->rank == UNKNOWN ? 0 : part->rank; }

static int64_t distance(const Part *a, const Part *b) {
    return a->first_time == UNKNOWN || b->first_time == UNKNOWN ? INT64_MAX : llabs(a->first_time - b->first_time);
}

// Recordings that overlap in time are of one job, and so are the processes of one file.
static GroupFit fit_by_time(const FileGroup *group, const Part *part, bool is_beside, const Part **twin) {
    const Part *first = group->run.parts.items, *end = first + group->run.parts.count;
    if (end[-1].path == part->path) return NEW_CAPTURE;
    if (!is_beside || part->first_time == UNKNOWN) return APART;
    GroupFit fit = APART;
    for (const Part *other = first; other < end; other++) {
        *twin = other;
        if (other->first_time == part->first_time && other->process == part->process) return COPY;
        if (part->rank != UNKNOWN && other->rank == part->rank) return APART;
        if (other->first_time < part->last_time && part->first_time < other->last_time) fit = NEW_RANK;
    }
    return fit;
}

// Gives each part that has no rank the lowest that is free.
static bool number_ranks(Arena *arena, FoundRun *run) {
    IntMap taken = {0};
    for (size_t i = 0; i < run->parts.count; i++) TRY(int_map_put(arena, &taken, run->parts.items[i].rank, 0));
    int64_t next = 0;
    for (size_t i = 0; i < run->parts.count; i++) {
        while (int_map_get(&taken, next) != NO_ROW) next++;
        if (run->parts.items[i].rank == UNKNOWN) run->parts.items[i].rank = next++;
    }
    return true;
}

// Two processes with one rank are two jobs: mixing a "before" with an "after" would give figures true of neither.
static GroupFit fit_of(const FileGroup *group, const LooseFile *file, const Part **twin) {
    const Part *part = &file->part, *first = group->run.parts.items;
    if (part->reader != first->reader || part->world_size != first->world_size) return APART;
    Str folder = path_folder(str(part->path));
    bool were_named = !file->root && !group->root;
    bool is_beside = were_named || str_equal(folder, group->folder);
    if (part->reader->joining == JOINS_BY_TIME) return fit_by_time(group, part, is_beside, twin);
    bool is_distributed = part->world_size > 1;
    if (!is_beside && !(is_distributed && str_equal(path_folder(folder), path_folder(group->folder)))) return APART;
    GroupFit fit = NEW_RANK;
    int64_t nearest = INT64_MAX;
    for (const Part *other = first; other < first + group->run.parts.count; other++) {
        nearest = min_i64(nearest, distance(part, other));
        if (rank_of(other) != rank_of(part)) continue;
        *twin = other;
        bool in_one_folder = str_equal(folder, path_folder(str(other->path)));
        if (other->process != part->process || (part->process == UNKNOWN && !in_one_folder)) return APART;
        if (distance(part, other) == 0)
            return in_one_folder && other->size != part->size && part->process != UNKNOWN ? COPY : APART;
        // In containers, unrelated jobs have the same process ids.
        if (!in_one_folder && !is_distributed) return APART;
        fit = NEW_CAPTURE;
    }
    return fit == NEW_RANK && !is_beside && nearest > SAME_JOB ? APART : fit;
}

static int64_t distance_to_group(const FileGroup *group, const Part *part) {
    int64_t nearest = INT64_MAX;
    for (size_t i = 0; i < group->run.parts.count; i++)
        nearest = min_i64(nearest, distance(part, &group->run.parts.items[i]));
    return nearest;
}

// Files that are joined by time are dated to the nanosecond, so a copy is known by any name.
static bool is_copy_of(const Part *part, const Part *twin) {
    return part->reader->joining == JOINS_BY_TIME ||
           str_equal(without_compression(str(twin->path)), without_compression(str(part->path)));
}

typedef VEC(FileGroup) FileGroups;

static bool place_file(Arena *arena, FileGroups *groups, const LooseFile *file, Found *found) {
    FileGroup *best = NULL;
    for (size_t i = 0; i < groups->count; i++) {
        FileGroup *group = &groups->items[i];
        const Part *twin = NULL;
        GroupFit fit = fit_of(group, file, &twin);
        if (fit == COPY && is_copy_of(&file->part, twin)) {
            if (file->part.variant > 0) return true;
            const char *warning = text_format(arena, "%s is a copy of %s; skipped", file->part.path, twin->path);
            return warning && vec_push(arena, &found->warnings, warning);
        }
        if (fit == APART || fit == COPY) continue;
        // Of jobs that lack this rank, one in the same folder comes first, and then the nearest in time.
        Str folder = path_folder(str(file->part.path));
        int nearer = best ? str_equal(group->folder, folder) - str_equal(best->folder, folder) : 1;
        if (fit == NEW_CAPTURE || nearer > 0 ||
            (nearer == 0 && distance_to_group(group, &file->part) < distance_to_group(best, &file->part)))
            best = group;
        if (fit == NEW_CAPTURE) break;
    }
    if (!best) {
        TRY(vec_push(arena, groups, (FileGroup){.root = file->root, .folder = path_folder(str(file->part.path))}));
        best = &vec_last(groups);
    }
    best->spans_folders |= !str_equal(best->folder, path_folder(str(file->part.path)));
    return vec_push(arena, &best->run.parts, file->part);
}

const char *name_within(Arena *arena, const char *root, Str path) {
    Str rest = root && str_starts(path, root) ? str_skip(path, strlen(root)) : STR("");
    while (str_starts(rest, "/")) rest = str_skip(rest, 1);
    return text_copy(arena, rest.length ? rest : path_name(path));
}

// A run in sibling folders goes by their parent, unless that holds another run too.
static Str folder_of_group(const FileGroups *groups, const FileGroup *group) {
    Str parent = path_folder(group->folder);
    bool owns_parent = group->spans_folders;
    for (const FileGroup *other = groups->items; other <= &vec_last(groups) && owns_parent; other++)
        owns_parent = other == group || !str_equal(path_folder(other->folder), parent);
    return owns_parent ? parent : group->folder;
}

bool group_into_runs(Arena *arena, const LooseFiles *files, Found *found) {
    FileGroups groups = {0};
    for (size_t i = 0; i < files->count; i++)
        if (files->items[i].part.reader->joining != JOINS_ANY_RUN)
            TRY(place_file(arena, &groups, &files->items[i], found));
    for (size_t i = 0; i < groups.count; i++) {
        FileGroup *group = &groups.items[i];
        Str file = str(group->run.parts.items[0].path), folder = folder_of_group(&groups, group);
        bool has_several_files = group->run.parts.items[0].path != vec_last(&group->run.parts).path;
        bool owns_folder = group->root || has_several_files;
        if (group->run.parts.items[0].reader->joining == JOINS_BY_TIME) TRY(number_ranks(arena, &group->run));
        for (size_t j = 0; j < groups.count; j++)
            owns_folder &= j == i || !str_equal(groups.items[j].folder, group->folder);
        group->run.name = name_within(arena, group->root, owns_folder ? folder : file);
        group->run.path = text_copy(arena, has_several_files ? folder : file);
        TRY(group->run.name && group->run.path && vec_push(arena, &found->runs, group->run));
    }
    return attach_asides(arena, files, found);
}
