#include "read/trial/listing.h"

#include "base/files.h"
#include "base/input_limits.h"
#include "base/json/tokens.h"
#include "base/numbers.h"
#include "read/plain_file.h"
#include "read/trial/records.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { STEP_DIGITS = 12, STEPS_IN_INDEX_FOLDER = 1000 };
#define COLLECTIONS_FOLDER "collections/000000000"
#define COLLECTIONS_SUFFIX "_collections.json"

typedef struct {
    Arena *arena, scratch;
    TrialListing *listing;
    Interner names;
    IntMap writers; // how many workers have written each step
    int64_t last_indexed;
    bool has_record;
} TrialLister;

bool index_path(const TrialWorker *worker, int64_t step, char *path, size_t size) {
    return (size_t)snprintf(path, size, "%s/index/%09" PRId64 "/%012" PRId64 "_%s.json", worker->trial->folder,
                            step / STEPS_IN_INDEX_FOLDER, step, worker->name) < size;
}

bool events_path(const TrialWorker *worker, int64_t step, char *path, size_t size) {
    return (size_t)snprintf(path, size, "%s/events/%012" PRId64 "/%012" PRId64 "_%s.tfevents", worker->trial->folder,
                            step, step, worker->name) < size;
}

// "000000000120_worker_0" and the suffix.
static bool split_name(Str name, const char *suffix, int64_t *step, Str *worker) {
    TRY(name.length > STEP_DIGITS + 1 + strlen(suffix) && name.data[STEP_DIGITS] == '_' && str_ends(name, suffix));
    *step = parse_integer((Str){name.data, STEP_DIGITS});
    *worker = (Str){name.data + STEP_DIGITS + 1, name.length - STEP_DIGITS - 1 - strlen(suffix)};
    return is_digit(name.data[0]) && *step >= 0;
}

static TrialWorker *worker_named(TrialLister *lister, Str name) {
    TrialListing *listing = lister->listing;
    uint32_t id;
    if (!intern(&lister->scratch, &lister->names, name, &id)) return NULL;
    if (id < listing->workers.count) return &listing->workers.items[id];
    TrialWorker worker = {.trial = listing, .name = text_copy(lister->arena, name), .last_indexed = -1};
    return worker.name && vec_push(lister->arena, &listing->workers, worker) ? &vec_last(&listing->workers) : NULL;
}

static size_t writers_of(const TrialLister *lister, int64_t step) {
    uint32_t count = int_map_get(&lister->writers, step);
    return count == NO_ROW ? 0 : count;
}

static bool add_step(TrialLister *lister, Str name, ListedStep step) {
    TrialWorker *worker = worker_named(lister, name);
    TRY(worker);
    if (step.has_index) worker->last_indexed = max_i64(worker->last_indexed, step.step);
    return vec_push(lister->arena, &worker->steps, step) &&
           int_map_put(&lister->scratch, &lister->writers, step.step, (uint32_t)writers_of(lister, step.step) + 1);
}

// A folder that is not there has no names. NULL when memory runs out.
static const char *list_within(TrialLister *lister, const char *parent, const char *name, TextVec *names) {
    const char *folder = path_join(&lister->scratch, parent, name);
    *names = (TextVec){0};
    return list_folder_if_any(&lister->scratch, folder, names) ? folder : NULL;
}

static bool list_collections(TrialLister *lister) {
    TrialListing *listing = lister->listing;
    TextVec names;
    const char *folder = list_within(lister, listing->folder, COLLECTIONS_FOLDER, &names);
    TRY(folder);
    for (size_t i = 0; i < names.count; i++) {
        Str name = str(names.items[i]);
        if (!str_ends(name, COLLECTIONS_SUFFIX)) continue;
        TrialWorker *worker = worker_named(lister, (Str){name.data, name.length - strlen(COLLECTIONS_SUFFIX)});
        TRY(worker && (worker->collections_path = path_join(lister->arena, folder, name.data)));
    }
    if (!listing->workers.count) return true;
    Buffer text = {0};
    if (!read_plain_file(&lister->scratch, listing->workers.items[0].collections_path, LARGEST_MANIFEST_MIB, &text,
                         &(Error){0}))
        return errno != ENOMEM;
    Str meta = json_member(str_trim(buffer_str(&text)), "_meta");
    listing->expected_workers = (size_t)min_i64(max_i64(parse_integer(json_member(meta, "num_workers")), 0), INT32_MAX);
    return true;
}

static bool list_index(TrialLister *lister) {
    TextVec groups, names;
    const char *folder = list_within(lister, lister->listing->folder, "index", &groups);
    TRY(folder);
    for (size_t i = 0; i < groups.count; i++) {
        int64_t group = parse_integer(str(groups.items[i])), step;
        if (group < 0) continue;
        TRY(list_within(lister, folder, groups.items[i], &names));
        for (size_t j = 0; j < names.count; j++) {
            Str worker;
            if (!split_name(str(names.items[j]), ".json", &step, &worker) || step / STEPS_IN_INDEX_FOLDER != group)
                continue;
            TRY(add_step(lister, worker, (ListedStep){step, .has_index = true}));
            lister->listing->has_index = true;
            lister->last_indexed = max_i64(lister->last_indexed, step);
        }
    }
    return true;
}

static bool starts_with_record(const char *folder, const char *name) {
    char head[16], path[PATH_MAX];
    TRY(snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    TRY(fd >= 0);
    ssize_t count = read_at(fd, head, sizeof head, 0);
    close(fd);
    return count > 0 && has_record_header((Str){head, (size_t)count}, &(uint64_t){0});
}

// The index is written last, so each worker's newest event files that lack one may not be whole.
static bool list_unindexed(TrialLister *lister) {
    const TrialListing *listing = lister->listing;
    TextVec steps, names;
    const char *events = list_within(lister, listing->folder, "events", &steps);
    TRY(events);
    bool may_grow = !listing->has_ended && (listing->has_index || listing->workers.count);
    for (size_t i = 0; i < steps.count; i++) {
        int64_t number = parse_integer(str(steps.items[i])), step;
        if (number < 0 || (may_grow && number >= lister->last_indexed)) continue;
        if (listing->has_index && writers_of(lister, number) >= listing->workers.count) continue;
        const char *folder = list_within(lister, events, steps.items[i], &names);
        TRY(folder);
        for (size_t j = 0; j < names.count; j++) {
            Str worker;
            if (!split_name(str(names.items[j]), ".tfevents", &step, &worker) || step != number) continue;
            const TrialWorker *writer = worker_named(lister, worker);
            TRY(writer);
            if (may_grow && step > writer->last_indexed) continue;
            if (!lister->has_record) lister->has_record = starts_with_record(folder, names.items[j]);
            TRY(add_step(lister, worker, (ListedStep){step}));
        }
    }
    return true;
}

static int compare_steps(const void *left, const void *right) {
    const ListedStep *a = left, *b = right;
    return a->step != b->step ? COMPARE(a->step, b->step) : COMPARE(b->has_index, a->has_index);
}

static int compare_workers(const void *a, const void *b) {
    return strverscmp(((const TrialWorker *)a)->name, ((const TrialWorker *)b)->name);
}

static bool drop_repeats(TrialLister *lister, TrialWorker *worker) {
    vec_sort(&worker->steps, compare_steps);
    size_t kept = 0;
    for (size_t i = 0; i < worker->steps.count; i++) {
        ListedStep step = worker->steps.items[i];
        if (!kept || worker->steps.items[kept - 1].step != step.step)
            worker->steps.items[kept++] = step;
        else
            TRY(int_map_put(&lister->scratch, &lister->writers, step.step,
                            (uint32_t)writers_of(lister, step.step) - 1));
    }
    worker->steps.count = kept;
    return true;
}

static int64_t rank_in_name(const char *name) {
    int64_t rank = str_starts(str(name), "worker_") ? parse_integer(str(name + strlen("worker_"))) : UNKNOWN;
    return rank <= INT32_MAX ? rank : UNKNOWN;
}

// TensorFlow's workers may be named after devices, and are then numbered in order.
static bool settle_workers(TrialLister *lister) {
    TrialListing *listing = lister->listing;
    vec_sort(&listing->workers, compare_workers);
    TrialWorker *first = listing->workers.items, *end = first + listing->workers.count;
    const char *some_collections = NULL;
    bool is_named_by_rank = true;
    for (TrialWorker *worker = first; worker < end; worker++) {
        TRY(drop_repeats(lister, worker));
        worker->rank = rank_in_name(worker->name);
        is_named_by_rank &= worker->rank > (worker > first ? worker[-1].rank : -1);
        if (!some_collections) some_collections = worker->collections_path;
    }
    if (listing->expected_workers < listing->workers.count) listing->expected_workers = listing->workers.count;
    for (TrialWorker *worker = first; worker < end; worker++) {
        if (!is_named_by_rank) worker->rank = worker - first;
        if (!worker->collections_path) worker->collections_path = some_collections;
        for (size_t i = 0; i < worker->steps.count; i++)
            worker->steps.items[i].is_complete =
                writers_of(lister, worker->steps.items[i].step) >= listing->expected_workers;
    }
    return true;
}

static bool has_entry(const TrialLister *lister, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", lister->listing->folder, name) < PATH_MAX && access(path, F_OK) == 0;
}

static bool list_with(TrialLister *lister, const TrialListing **found) {
    TrialListing *listing = lister->listing;
    if (!has_entry(lister, "events") && !has_entry(lister, COLLECTIONS_FOLDER)) return true;
    // The marker comes first: if it is there, so is all the rest.
    listing->has_ended = has_entry(lister, "training_job_end.ts");
    TRY(list_collections(lister) && list_index(lister));
    bool is_trial = listing->workers.count > 0;
    TRY(list_unindexed(lister));
    if (!is_trial && !lister->has_record) return true;
    *found = listing;
    return settle_workers(lister);
}

bool list_trial(Arena *arena, const char *folder, const TrialListing **listing) {
    *listing = NULL;
    TrialLister lister = {.arena = arena, .listing = arena_new(arena, TrialListing, 1), .last_indexed = -1};
    bool done =
        lister.listing && (lister.listing->folder = text_copy(arena, str(folder))) && list_with(&lister, listing);
    arena_free(&lister.scratch);
    return done;
}
