#include "pages/subject.h"

#include "analyze/budget/attribution.h"
#include "base/clock.h"
#include "base/threads.h"

// Nearly every view needs the budget and all that it rests on. What a borrower works out is lost with it.
static bool prepare_member(void *context, size_t index) {
    Run *run = context;
    Member *member = &run->members.items[index];
    if (!member->stays_loaded || member->rank == UNKNOWN) return true;
    Error error;
    TRY(member_acquire(run, member, &error));
    bool done = attribute_time(&member->analysis) != NULL;
    member_release(member);
    return done;
}

bool subject_init(Subject *subject, Run *run, const TextVec *roots) {
    *subject =
        (Subject){.run = run, .roots = roots, .edition = wall_ns() / MICROSECOND, .lock = PTHREAD_MUTEX_INITIALIZER};
    TRY(subject->sheets = arena_new(&subject->arena, Sheet *, run->members.count));
    return parallel_for(run->options.threads, run->members.count, prepare_member, run);
}

void subject_free(Subject *subject) {
    for (size_t i = 0; subject->sheets && i < subject->run->members.count; i++)
        if (subject->sheets[i]) arena_free(&subject->sheets[i]->arena);
    arena_free(&subject->arena);
    *subject = (Subject){0};
}

bool subject_borrow(const Subject *subject, Run *borrowed) {
    *borrowed = *subject->run;
    borrowed->arena = (Arena){0};
    borrowed->members.count = 0;
    TRY(borrowed->members.items = arena_new(&borrowed->arena, Member, subject->run->members.count));
    for (; borrowed->members.count < subject->run->members.count; borrowed->members.count++) {
        Member *member = &borrowed->members.items[borrowed->members.count];
        *member = subject->run->members.items[borrowed->members.count];
        member->analysis.arena = (Arena){0};
        member->stays_loaded |= member->is_favoured;
        member->is_favoured = false;
    }
    return true;
}

void subject_give_back(Run *borrowed) {
    for (size_t i = 0; i < borrowed->members.count; i++) {
        Member *member = &borrowed->members.items[i];
        if (member->is_favoured) member_unload(member);
        arena_free(&member->analysis.arena);
    }
    arena_free(&borrowed->arena);
}

const Sheet *subject_sheet(Subject *subject, Run *borrowed, Member *member) {
    Sheet **slot = &subject->sheets[member - borrowed->members.items];
    pthread_mutex_lock(&subject->lock);
    Sheet *sheet = *slot ? *slot : arena_new(&subject->arena, Sheet, 1);
    if (sheet && !*slot && lay_out_sheet(&member->analysis, sheet)) *slot = sheet;
    if (sheet && !*slot) arena_free(&sheet->arena);
    sheet = *slot;
    pthread_mutex_unlock(&subject->lock);
    return sheet;
}

bool run_is_live(const Run *run) {
    for (size_t i = 0; i < run->members.count; i++)
        if (run->members.items[i].facts.status == STATUS_RUNNING) return true;
    return false;
}

Interval run_extent(const Run *run) {
    Interval extent = {0, 1};
    for (size_t i = 0; i < run->members.count; i++)
        extent.end = max_i64(extent.end, add_capped(run->members.items[i].facts.end, run->members.items[i].shift));
    return extent;
}
