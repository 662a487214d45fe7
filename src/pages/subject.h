// A run that is open for the pages. Any number of threads may ask about it at once, each through a Run of its own that
// borrows the captures and what has been worked out from them.
#pragma once

#include "engine/run/run.h"
#include "pages/timeline/lanes.h"

#include <pthread.h>

typedef struct {
    Run *run;
    const TextVec *roots; // the paths that the user gave
    int64_t edition;      // differs from that of any earlier reading of the run
    pthread_mutex_t lock; // for the sheets
    Sheet **sheets;       // by member, made when first asked for
    Arena arena;
} Subject;

// From now on `run` is only to be borrowed. Free the subject even if this failed.
bool subject_init(Subject *subject, Run *run, const TextVec *roots);
void subject_free(Subject *subject);

// Give `borrowed` back even if this failed.
bool subject_borrow(const Subject *subject, Run *borrowed);
void subject_give_back(Run *borrowed);

// The timeline of a member that the caller has acquired. NULL when memory runs out.
const Sheet *subject_sheet(Subject *subject, Run *borrowed, Member *member);

bool run_is_live(const Run *run);
Interval run_extent(const Run *run);
