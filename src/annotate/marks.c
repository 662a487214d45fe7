// The public API of include/stepscope/stepscope.h.
#include "stepscope/stepscope.h"

#include "annotate/agent_api.h"
#include "annotate/nvtx.h"
#include "annotate/process_log.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "log/launch.h"

#include <pthread.h>
#include <stdatomic.h>

enum { MOST_NAMES = 4096, SLOTS = 2 * MOST_NAMES };

static struct {
    pthread_mutex_t lock;
    atomic_bool has_tried, is_rank;
    bool closes_at_exit;
    unsigned generation; // of the log that the ids belong to
    int name_count;
} marks = {.lock = PTHREAD_MUTEX_INITIALIZER};

// Of a fixed size, so that no mark is lost for want of memory.
static struct {
    uint64_t key; // the hash of a kind and a name
    int id;
} names[SLOTS];

void marks_after_fork(void) {
    marks.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    marks.has_tried = marks.is_rank = false;
}

static void close_at_exit(void) { stepscope_private_close(ENDING_UNTOLD, 0); }

static bool is_recording(void) {
    if (marks.has_tried) return process_generation() % 2;
    pthread_mutex_lock(&marks.lock);
    const char *run_folder = getenv(RUN_VARIABLE);
    if (!marks.has_tried && run_folder && stepscope_private_open(run_folder, true) && !marks.closes_at_exit)
        marks.closes_at_exit = atexit(close_at_exit) == 0;
    marks.has_tried = true;
    pthread_mutex_unlock(&marks.lock);
    return process_generation() % 2;
}

// 0 when there is no log, or there are too many names.
static int id_of(Record definition, const char *name) {
    if (!name || !is_recording()) return 0;
    definition.text = str(name);
    uint64_t key = hash_bytes(name, definition.text.length) + (uint64_t)definition.fields[0];
    pthread_mutex_lock(&marks.lock);
    if (marks.generation != process_generation()) {
        if (marks.name_count) memset(names, 0, sizeof names);
        marks.name_count = 0;
        marks.generation = process_generation();
    }
    size_t slot = key % SLOTS;
    while (names[slot].id && names[slot].key != key) slot = (slot + 1) % SLOTS;
    if (!names[slot].id && marks.name_count < MOST_NAMES) {
        names[slot].key = key;
        names[slot].id = process_define(definition);
        marks.name_count++;
    }
    int id = names[slot].id;
    pthread_mutex_unlock(&marks.lock);
    return id;
}

static void mark(Phase phase, const char *name, bool begins) {
    int label = id_of((Record){RECORD_LABEL, FIELDS(phase)}, name);
    if (!label) nvtx_mark(name, begins);
    if (label && begins) stepscope_private_begin(label);
    if (label && !begins) stepscope_private_end(label, 0, 0);
}

static void become_rank(void) {
    Launch launch = launch_from_environment();
    stepscope_private_set_role("rank", max_i64(launch.rank, 0), launch.world_size, NULL);
}

void stepscope_step_begin(void) {
    if (is_recording() && !marks.is_rank && !atomic_exchange(&marks.is_rank, true)) become_rank();
    mark(PHASE_STEP, "step", true);
}

void stepscope_step_end(void) { mark(PHASE_STEP, "step", false); }

void stepscope_span_begin(const char *name) { mark(PHASE_SPAN, name, true); }

void stepscope_span_end(const char *name) { mark(PHASE_SPAN, name, false); }

void stepscope_counter(const char *name, double value) {
    int series = value > -9e15 && value < 9e15 ? id_of((Record){.kind = RECORD_SERIES}, name) : 0;
    if (series)
        process_write(&(Record){RECORD_READING, monotonic_ns(),
                                FIELDS(series, (int64_t)(value * 1000 + (value < 0 ? -0.5 : 0.5)))});
}
