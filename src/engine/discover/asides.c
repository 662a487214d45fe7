#include "engine/discover/asides.h"

#include "base/files.h"

// A file that was named belongs to any run. One that was found belongs to those in its folder, or to the only one.
static bool belongs(const LooseFile *file, const FoundRun *run, size_t run_count) {
    Str folder = path_folder(str(file->part.path));
    return !file->root || run_count == 1 || str_equal(folder, str(run->path)) ||
           str_equal(folder, path_folder(str(run->path)));
}

// Such files do not name their hosts, so several of one format are told apart by their own names.
static bool join(Arena *arena, FoundRun *run, Part part) {
    for (Part *other = run->parts.items; other < run->parts.items + run->parts.count; other++) {
        if (other->reader != part.reader) continue;
        other->host = other->path;
        part.host = part.path;
    }
    return vec_push(arena, &run->parts, part);
}

bool attach_asides(Arena *arena, const LooseFiles *files, Found *found) {
    size_t run_count = found->runs.count;
    for (const LooseFile *file = files->items; file < files->items + files->count; file++) {
        if (file->part.reader->joining != JOINS_ANY_RUN) continue;
        bool has_joined = false;
        for (size_t i = 0; i < run_count; i++) {
            if (!belongs(file, &found->runs.items[i], run_count)) continue;
            TRY(join(arena, &found->runs.items[i], file->part));
            has_joined = true;
        }
        if (has_joined) continue;
        FoundRun run = {.name = name_within(arena, file->root, str(file->part.path)), .path = file->part.path};
        TRY(run.name && join(arena, &run, file->part) && vec_push(arena, &found->runs, run));
    }
    return true;
}
