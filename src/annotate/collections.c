#include "annotate/agent_api.h"
#include "annotate/process_log.h"
#include "base/clock.h"

#define SHORTEST_COLLECTION (50 * MICROSECOND)

// Collections never overlap, so calls alternate between a start and an end.
static struct {
    int64_t started_at; // 0 between collections
    int label;
    unsigned generation; // of the log that the label belongs to
} collection;

void stepscope_private_note_collection(void *phase, void *info) {
    (void)phase, (void)info;
    int64_t start = collection.started_at, now = monotonic_ns();
    collection.started_at = start ? 0 : now;
    if (!start || now - start < SHORTEST_COLLECTION) return;
    if (collection.generation != process_generation()) {
        collection.generation = process_generation();
        collection.label = process_define((Record){RECORD_LABEL, FIELDS(PHASE_GC), .text = STR("garbage collection")});
    }
    stepscope_private_span(collection.label, start, now);
}
