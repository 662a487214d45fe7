#include "engine/discover/job_folders.h"

#include "base/files.h"
#include "read/trial/listing.h"
#include "read/trial/reader.h"

// The one run of this format in the folder; NULL if there are none or several.
static FoundRun *only_run(Found *found, Str folder, const char *format) {
    FoundRun *only = NULL;
    for (FoundRun *run = found->runs.items; run < found->runs.items + found->runs.count; run++) {
        if (strcmp(run->parts.items[0].reader->format, format) != 0 || !str_equal(path_folder(str(run->path)), folder))
            continue;
        if (only) return NULL;
        only = run;
    }
    return only;
}

static bool has_tensors(const FoundRun *run) {
    for (size_t i = 0; i < run->parts.count; i++)
        if (run->parts.items[i].tensors) return true;
    return false;
}

bool join_job_folders(Arena *arena, Found *found) {
    for (size_t i = found->runs.count; i-- > 0;) {
        FoundRun *trial = &found->runs.items[i];
        if (trial->parts.items[0].reader != &trial_reader) continue;
        Str folder = path_folder(str(trial->path));
        FoundRun *profile = only_run(found, folder, "sagemaker");
        if (!profile || has_tensors(profile) || !only_run(found, folder, trial_reader.format)) continue;
        Source source = {.parts = {profile->parts.items, profile->parts.count, profile->parts.capacity}};
        TRY(join_trial(arena, trial->parts.items[0].tensors->trial, &source));
        profile->parts = (__typeof__(profile->parts)){source.parts.items, source.parts.count, source.parts.capacity};
        memmove(trial, trial + 1, (--found->runs.count - i) * sizeof *trial);
    }
    return true;
}
