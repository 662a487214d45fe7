#include "analyze/job/phases.h"

#include "analyze/steps/loop.h"

static Interval shifted(Interval time, int64_t shift) {
    return (Interval){add_capped(time.start, shift), add_capped(time.end, shift)};
}

bool find_phases(Arena *arena, Analysis *analysis, const char *host, RankPhases *phases) {
    const Facts *facts = &analysis->capture->facts;
    const Loop *loop = find_loop(analysis);
    TRY(loop);
    *phases = (RankPhases){.host = host,
                           .shows_start = shows(facts, SHOWS_WHOLE_JOB),
                           .shows_end = shows(facts, SHOWS_WHOLE_JOB) && facts->status != STATUS_RUNNING &&
                                        !facts->is_cut_short};
    if (loop->steps.count) phases->loop = shifted(loop->time, analysis->shift);
    for (size_t i = 0; i < loop->steps.count; i++)
        if (loop->steps.items[i].is_eval)
            TRY(intervals_add(arena, &phases->evaluation, shifted(loop->steps.items[i].time, analysis->shift)));
    return true;
}

static bool add_rank(Arena *arena, const RankPhases *rank, JobPhaseTimes *phases) {
    if (!interval_length(rank->loop)) return true;
    phases->shows_start |= rank->shows_start;
    phases->shows_end |= rank->shows_end;
    return intervals_add(arena, &phases->loops, rank->loop) &&
           intervals_union(arena, &phases->evaluation, &rank->evaluation, &phases->evaluation);
}

bool scope_phases(Scope *scope, JobPhaseTimes *phases) {
    *phases = (JobPhaseTimes){0};
    if (scope->analysis->is_adrift) return true;
    if (!scope->capture->facts.is_system) {
        RankPhases own;
        return find_phases(scope->arena, scope->analysis, NULL, &own) && add_rank(scope->arena, &own, phases);
    }
    const Question *question = scope->question;
    Str host = capture_text(scope->capture, scope->capture->facts.host);
    for (size_t i = 0; i < question->phase_count; i++)
        if (str_equal(host, str(question->phases[i].host))) TRY(add_rank(scope->arena, &question->phases[i], phases));
    if (phases->loops.count == 0)
        for (size_t i = 0; i < question->phase_count; i++) TRY(add_rank(scope->arena, &question->phases[i], phases));
    return intervals_normalize(scope->arena, &phases->loops);
}

JobPhase phase_at(const Scope *scope, const JobPhaseTimes *phases, int64_t time) {
    if (phases->loops.count == 0) return JOB_PHASE_UNKNOWN;
    time = add_capped(time, scope->analysis->shift);
    if (intervals_hold(&phases->evaluation, time)) return JOB_EVAL;
    if (intervals_hold(&phases->loops, time)) return JOB_TRAIN;
    if (time < phases->loops.items[0].start && phases->shows_start) return JOB_INITIALIZATION;
    return time >= vec_last(&phases->loops).end && phases->shows_end ? JOB_FINALIZATION : JOB_PHASE_UNKNOWN;
}

const char *phase_name(JobPhase phase) {
    static const char *const names[JOB_PHASE_COUNT] = {"initialization", "train", "eval", "finalization"};
    return names[phase];
}

RealVec *sort_out_readings(Scope *scope, bool by_phase) {
    const Capture *capture = scope->capture;
    JobPhaseTimes phases = {0};
    RealVec *values = arena_new(scope->arena, RealVec, capture->series.count * JOB_PHASE_COUNT);
    if (!values || (by_phase && capture->readings.count && !scope_phases(scope, &phases))) return NULL;
    for (size_t i = 0; i < capture->readings.count; i++) {
        const Reading *reading = &capture->readings.items[i];
        if (!interval_holds(scope_window(scope), reading->time)) continue;
        RealVec *own = &values[(size_t)reading->series * JOB_PHASE_COUNT + phase_at(scope, &phases, reading->time)];
        if (!vec_push(scope->arena, own, reading->value)) return NULL;
    }
    return values;
}
