#include "engine/live/horizon.h"

#include "analyze/steps/loop.h"
#include "base/clock.h"

// Minutes of steps are kept, so that one validation pass or checkpoint does not pass for the whole loop.
enum { FEWEST_STEPS = 200, MOST_STEPS = 20000 };
// Of all ranks together. It bounds the memory that a large job takes on one of its hosts.
enum { MOST_STEPS_IN_ALL = 32 * MOST_STEPS };
#define KEPT_TIME (300 * SECOND)
// For a process that makes no steps.
#define KEPT_SILENCE (3600 * SECOND)

typedef struct {
    int64_t time;   // on the member's clock; UNKNOWN for no cut
    int64_t steps;  // that go
    int64_t number; // of the first step that stays
} Cut;

static const Cut NO_CUT = {UNKNOWN, 0, UNKNOWN};

static Cut cut_before(const Loop *loop, size_t index) {
    Cut cut = {loop->steps.items[index].time.start, 0, loop->steps.items[index].number};
    for (size_t i = 0; i < index; i++) cut.steps += !loop->steps.items[i].is_eval;
    return cut;
}

static Cut cut_silence(const Member *member, const Loop *loop) {
    Cut cut = {member->facts.end - KEPT_SILENCE, 0, UNKNOWN};
    bool has_steps = loop && loop->steps.count;
    if (cut.time - KEPT_SILENCE < (has_steps ? loop->time.end : member->facts.start)) return NO_CUT;
    for (size_t i = 0; has_steps && i < loop->steps.count; i++) cut.steps += !loop->steps.items[i].is_eval;
    return cut;
}

// Waits until as much would go as stays, so that cutting is rare.
static Cut wanted_cut(const Member *member, const Loop *loop, size_t rank_count) {
    int64_t kept = 0, most = min_i64(MOST_STEPS, MOST_STEPS_IN_ALL / (int64_t)rank_count);
    for (size_t i = loop->steps.count; i-- > 0;) {
        if (loop->steps.items[i].is_eval || ++kept < FEWEST_STEPS) continue;
        if (kept < most && loop->time.end - loop->steps.items[i].time.start < KEPT_TIME) continue;
        Cut cut = cut_before(loop, i);
        if (cut.steps >= kept) return cut;
        break;
    }
    return cut_silence(member, loop);
}

// Ranks keep the same steps, or the collectives of the others would find no peers.
static Cut cut_like(const Loop *loop, int64_t number, Cut own) {
    for (size_t i = loop->steps.count; i-- > 0;)
        if (!loop->steps.items[i].is_eval && loop->steps.items[i].number == number) return cut_before(loop, i);
    return own;
}

// A running member stays loaded.
static bool is_running_rank(const Member *member) {
    return member->rank != UNKNOWN && member->facts.status == STATUS_RUNNING && member->is_loaded;
}

// `horizon` is the earliest cut, from the origin, or INT64_MAX when there is none.
static bool cut_ranks(Run *run, Cut *cuts, int64_t *horizon) {
    int64_t number = UNKNOWN;
    *horizon = INT64_MAX;
    for (size_t i = 0; i < run->capture_count; i++) {
        Member *member = &run->members.items[i];
        if (!is_running_rank(member)) continue;
        TRY(member_acquire(run, member, &(Error){0}));
        const Loop *loop = find_loop(&member->analysis);
        member_release(member);
        TRY(loop);
        cuts[i] = wanted_cut(member, loop, run->rank_count);
        if (number == UNKNOWN) number = cuts[i].number;
    }
    for (size_t i = 0; i < run->capture_count; i++) {
        const Member *member = &run->members.items[i];
        if (!is_running_rank(member)) continue;
        if (number != UNKNOWN) cuts[i] = cut_like(member->analysis.loop, number, cuts[i]);
        if (cuts[i].time != UNKNOWN) *horizon = min_i64(*horizon, cuts[i].time + member->shift);
    }
    return true;
}

static bool choose_cuts(Run *run, Cut *cuts) {
    int64_t horizon;
    bool has_running_rank = false;
    for (size_t i = 0; i < run->members.count; i++) {
        cuts[i] = NO_CUT;
        has_running_rank |= is_running_rank(&run->members.items[i]);
    }
    TRY(cut_ranks(run, cuts, &horizon));
    for (size_t i = 0; i < run->members.count; i++) {
        const Member *member = &run->members.items[i];
        if (is_running_rank(member)) continue;
        if (horizon != INT64_MAX && (member->rank == UNKNOWN || member->facts.end + member->shift < horizon))
            cuts[i].time = horizon - member->shift;
        else if (!has_running_rank && member->rank == UNKNOWN)
            cuts[i] = cut_silence(member, NULL);
    }
    return true;
}

bool close_and_forget(Run *run, LogTails *tails, bool *has_forgotten) {
    Cut *cuts = arena_new(&run->arena, Cut, run->members.count);
    bool done = cuts && choose_cuts(run, cuts);
    for (size_t i = 0; i < run->members.count && done; i++) {
        const Part *part = &run->members.items[i].part;
        if (cuts[i].time == UNKNOWN) continue;
        *has_forgotten = true;
        done = log_tail_forget(tails, part->path, cuts[i].time, cuts[i].steps);
        for (size_t j = 0; j < part->companions.count && done; j++)
            done = log_tail_forget(tails, part->companions.items[j], cuts[i].time, 0);
    }
    run_close(run);
    return done;
}
