#include "engine/trial.h"

#include "base/files.h"
#include "engine/paths.h"
#include "engine/remote.h"

#include <errno.h>

static bool find_listing(Trial *trial, const char *path, Error *error) {
    TRY(localize_path(&trial->arena, path, &path, &(TextVec){0}, error) &&
        list_trial(&trial->arena, path, &trial->listing));
    if (trial->listing) return true;
    Found found;
    TRY(find_runs(&trial->arena, &(TextVec){&path, 1, 0}, NULL, &found, error));
    for (const FoundRun *run = found.runs.items; run <= &vec_last(&found.runs); run++) {
        for (const Part *part = run->parts.items; part <= &vec_last(&run->parts); part++) {
            if (!part->tensors) continue;
            if (trial->listing && trial->listing != part->tensors->trial)
                return fail(error, "%s: it holds several trials, such as %s", path, trial->listing->folder);
            trial->listing = part->tensors->trial;
        }
    }
    return trial->listing || fail(error, "%s: it holds no raw tensors", path);
}

static bool read_indexes(Trial *trial) {
    const TrialListing *listing = trial->listing;
    TRY(trial->captures = arena_new(&trial->arena, Capture, listing->workers.count));
    for (size_t i = 0; i < listing->workers.count; i++) {
        Builder builder;
        bool done = builder_init(&builder, &trial->captures[i]) &&
                    add_trial_worker(&builder, &listing->workers.items[i], TRIAL_INDEX) && builder_finish(&builder, 1);
        builder_free(&builder);
        TRY(done);
    }
    return true;
}

bool trial_open(Trial *trial, const char *path, Error *error) {
    *trial = (Trial){0};
    return find_listing(trial, path, error) && read_indexes(trial);
}

void trial_close(Trial *trial) {
    for (size_t i = 0; trial->captures && i < trial->listing->workers.count; i++) capture_free(&trial->captures[i]);
    arena_free(&trial->arena);
    *trial = (Trial){0};
}

bool trial_refresh(Trial *trial, bool *has_changed, Error *error) {
    const TrialListing *old = trial->listing;
    *has_changed = false;
    if (old->has_ended) return true;
    Trial fresh = {0};
    bool done = list_trial(&fresh.arena, old->folder, &fresh.listing) &&
                (fresh.listing || fail(error, "%s: the trial is gone", old->folder));
    bool differs = done && (fresh.listing->files != old->files || fresh.listing->has_ended);
    done = done && (!differs || read_indexes(&fresh));
    *has_changed = done && differs;
    trial_close(*has_changed ? trial : &fresh);
    if (*has_changed) *trial = fresh;
    return done;
}

bool trial_collections(Arena *arena, const Trial *trial, size_t worker, Buffer *json, Error *error) {
    const char *path = trial->listing->workers.items[worker].collections_path;
    json->count = 0;
    return !path || read_file(arena, path, json) || fail(error, "%s: %s", path, strerror(errno));
}
