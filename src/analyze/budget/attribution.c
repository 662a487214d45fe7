#include "analyze/budget/attribution.h"

#include "analyze/budget/idle_devices.h"
#include "analyze/budget/unbracketed.h"
#include "analyze/python/profiles.h"
#include "analyze/ranks/collectives.h"
#include "analyze/steps/windows.h"
#include "base/clock.h"

// In a trace, a shorter pause between two operators is the framework's own dispatch rather than the user's code, and
// an operator that runs longer without calling the device or another operator is computing on the host.
#define DISPATCH_TIME (250 * MICROSECOND)

typedef struct {
    Analysis *analysis;
    Arena *arena; // scratch: only the result outlasts it
    const Capture *capture;
    const Loop *loop;
    Attribution *result;
    Intervals free;  // what has no cause yet
    Intervals spare; // takes turns with it, as fresh memory costs more than the algebra does

    Intervals host[CAUSE_COUNT];
    Intervals operators;      // the host is in an operator or a runtime call, collectives aside
    Intervals traced;         // where each kernel is known
    Intervals host_operators; // the long operators that use no device
} Painter;

// Gives `cause` the part of `set` that has no cause yet.
static bool paint(Painter *painter, Cause cause, const Intervals *set) {
    if (set->count == 0) return true;
    Intervals *owned = &painter->result->by_cause[cause], before = painter->free;
    bool had_some = owned->count > 0;
    painter->free = (Intervals){.items = painter->spare.items, .capacity = painter->spare.capacity};
    painter->spare = before;
    return intervals_partition(painter->arena, &before, set, owned, &painter->free) &&
           (!had_some || intervals_normalize(painter->arena, owned));
}

// Cuts that kind's set down to what has no cause yet, and calls it unknown.
static bool paint_unseen(Painter *painter, UnseenKind kind) {
    Intervals *set = &painter->result->unseen.time[kind];
    return set->count == 0 ||
           (intervals_intersect(painter->arena, set, &painter->free, set) && paint(painter, CAUSE_UNKNOWN, set));
}

static bool gather(Painter *painter, Role role, uint32_t track, Intervals *set) {
    return add_spans(painter->arena, painter->capture, &painter->analysis->by_role[role], track, set);
}

static bool gather_operators(Painter *painter, const Track *track) {
    const Capture *capture = painter->capture;
    const uint32_t *rows = track_rows(capture, track);
    Interval outermost = {0, -INT64_MAX};
    int64_t last_start = 0, longest_pause = 0;
    bool calls_device = true;
    for (size_t i = 0; i <= track->count; i++) {
        const Label *label = i < track->count ? span_label(capture, rows[i]) : NULL;
        if (label && label->kind != KIND_OPERATOR && label->kind != KIND_RUNTIME) continue;
        bool is_inside = label && span_start(capture, rows[i]) < outermost.end;
        if (!calls_device)
            longest_pause =
                max_i64(longest_pause, (is_inside ? span_start(capture, rows[i]) : outermost.end) - last_start);
        if (label) last_start = span_start(capture, rows[i]);
        if (is_inside) {
            calls_device |= label->kind == KIND_RUNTIME;
            continue;
        }
        if (!calls_device && longest_pause > DISPATCH_TIME)
            TRY(intervals_add(painter->arena, &painter->host_operators, outermost));
        if (!label) break;
        outermost = span_interval(capture, rows[i]);
        longest_pause = 0;
        bool is_work = label->role != ROLE_BACKGROUND && label->role != ROLE_COLLECTIVE_CALL;
        // Other threads poll the device all the time, as NCCL's watchdog does; the backward pass gives it work.
        if (label->kind == KIND_RUNTIME && track != &capture->tracks.items[painter->loop->track]) {
            TRY(device_times(painter->analysis));
            is_work = painter->analysis->device_times[rows[i]] > 0;
        }
        calls_device = !is_work || label->kind == KIND_RUNTIME;
        if (is_work) TRY(intervals_add(painter->arena, &painter->operators, outermost));
    }
    return true;
}

// The union of up to four sets, with the gaps of at most `bridged` closed.
static bool join_work(Arena *arena, const Intervals *const *sets, size_t count, int64_t bridged, Intervals *joined) {
    for (size_t taken[4] = {0};;) {
        size_t first = count;
        for (size_t i = 0; i < count; i++)
            if (taken[i] < sets[i]->count &&
                (first == count || sets[i]->items[taken[i]].start < sets[first]->items[taken[first]].start))
                first = i;
        if (first == count) return true;
        Interval next = sets[first]->items[taken[first]++];
        if (joined->count && next.start - vec_last(joined).end <= bridged) next.start = vec_last(joined).start;
        TRY(intervals_add(arena, joined, next));
    }
}

// The host stages a copy to the device inside its call. A call for a copy back only waits until the device gets to it.
static bool gather_uploads(Painter *painter) {
    const Capture *capture = painter->capture;
    const U32Vec *copies = &painter->analysis->by_role[ROLE_TRANSFER];
    for (size_t i = 0; i < copies->count; i++) {
        uint32_t call = span_launch(capture, copies->items[i]);
        if (call != NO_ROW && span_track(capture, call) == painter->loop->track &&
            span_role(capture, call) == ROLE_COPY_CALL &&
            span_traits(capture, copies->items[i])->direction == COPY_TO_DEVICE)
            TRY(intervals_add(painter->arena, &painter->host[CAUSE_TRANSFER], span_interval(capture, call)));
    }
    return true;
}

static bool gather_host(Painter *painter) {
    static const struct {
        Role role;
        Cause cause;
        bool any_thread;
    } meanings[] = {
        {ROLE_PROFILER, CAUSE_PROFILER, true},    {ROLE_GC, CAUSE_GC, true},
        {ROLE_COMPILE, CAUSE_COMPILE, true},      {ROLE_CHECKPOINT, CAUSE_CHECKPOINT, false},
        {ROLE_INPUT, CAUSE_INPUT, false},         {ROLE_INPUT_START, CAUSE_INPUT, false},
        {ROLE_INPUT_END, CAUSE_INPUT, false},     {ROLE_UPDATE, CAUSE_OPTIMIZER, false},
        {ROLE_OPTIMIZER, CAUSE_OPTIMIZER, false}, {ROLE_FORWARD, CAUSE_COMPUTE, false},
        {ROLE_INFERENCE, CAUSE_COMPUTE, false},   {ROLE_HELD_OUT, CAUSE_COMPUTE, false},
        {ROLE_MODULE, CAUSE_COMPUTE, false},      {ROLE_BACKWARD, CAUSE_COMPUTE, true},
        {ROLE_PROGRAM, CAUSE_COMPUTE, false},     {ROLE_TRACING, CAUSE_COMPILE, true},
        {ROLE_AWAITED_INPUT, CAUSE_INPUT, true},
    };
    Arena *arena = painter->arena;
    const Capture *capture = painter->capture;
    Intervals *host = painter->host;
    if (painter->loop->track == NO_ROW) return true;
    TRY(gather_uploads(painter));
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        TRY(gather(painter, meanings[i].role, meanings[i].any_thread ? NO_ROW : painter->loop->track,
                   &host[meanings[i].cause]));
    // A graph's update runs on whichever threads are free.
    if (shows_parts_only(capture->facts.shows) ||
        (!shows(&capture->facts, SHOWS_WHOLE_JOB) && painter->analysis->by_role[ROLE_PROGRAM].count))
        TRY(gather(painter, ROLE_UPDATE, NO_ROW, &host[CAUSE_OPTIMIZER]) &&
            gather(painter, ROLE_OPTIMIZER, NO_ROW, &host[CAUSE_OPTIMIZER]) &&
            gather(painter, ROLE_CHECKPOINT, NO_ROW, &host[CAUSE_CHECKPOINT]));
    for (size_t i = 0; i < capture->tracks.count; i++)
        if (capture->tracks.items[i].kind == TRACK_HOST) TRY(gather_operators(painter, &capture->tracks.items[i]));
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++) TRY(intervals_normalize(arena, &host[cause]));
    host[CAUSE_EVAL] = painter->loop->evaluation;
    painter->result->fetching = host[CAUSE_INPUT];

    // A closure runs forward and backward passes inside the update; those are not the update's time.
    Intervals closures = {0};
    for (size_t i = 0; i < host[CAUSE_COMPUTE].count; i++) {
        Interval pass = host[CAUSE_COMPUTE].items[i];
        if (intervals_hold(&host[CAUSE_OPTIMIZER], pass.start)) TRY(intervals_add(arena, &closures, pass));
    }
    return intervals_subtract(arena, &host[CAUSE_OPTIMIZER], &closures, &host[CAUSE_OPTIMIZER]) &&
           intervals_normalize(arena, &painter->operators) && intervals_normalize(arena, &painter->host_operators);
}

static Cause cause_of_device_span(const Painter *painter, uint32_t row) {
    static const Cause contexts[] = {CAUSE_COMPILE, CAUSE_CHECKPOINT, CAUSE_EVAL, CAUSE_INPUT, CAUSE_OPTIMIZER};
    const Capture *capture = painter->capture;
    uint32_t launch = span_launch(capture, row);
    bool is_transfer = span_role(capture, row) == ROLE_TRANSFER;
    bool by_stepping_thread = launch != NO_ROW ? span_track(capture, launch) == painter->loop->track
                                               : span_kind(capture, row) == KIND_DEVICE_PHASE;
    if (span_kind(capture, row) == KIND_KERNEL && span_role(capture, row) == ROLE_AWAITED_INPUT) return CAUSE_INPUT;
    if (span_kind(capture, row) == KIND_KERNEL &&
        (span_role(capture, row) == ROLE_OPTIMIZER || span_role(capture, row) == ROLE_UPDATE))
        return CAUSE_OPTIMIZER;
    int64_t issued = issue_time(capture, row);
    for (size_t i = 0; i < COUNT_OF(contexts) && by_stepping_thread; i++)
        if (intervals_hold(&painter->host[contexts[i]], issued) && !(is_transfer && contexts[i] > CAUSE_TRANSFER))
            return contexts[i];
    return is_transfer ? CAUSE_TRANSFER : CAUSE_COMPUTE;
}

// Paints collectives that run on the device, or those that run on the host. What `hiding` covers is left out.
static bool paint_collectives(Painter *painter, bool on_device, bool blocking, const Intervals *hiding) {
    const Collectives *collectives = find_collectives(painter->analysis);
    const Peers *peers = painter->analysis->peers;
    TRY(collectives);
    Intervals waits = {0}, all = {0};
    for (size_t i = 0; i < collectives->count; i++) {
        uint32_t row = collectives->items[i].row;
        Interval time = span_interval(painter->capture, row);
        if (is_on_device(span_kind(painter->capture, row)) != on_device) continue;
        // One that blocks the stepping thread is hidden by nothing, not even by the update that it is part of.
        if (!on_device && (span_track(painter->capture, row) == painter->loop->track &&
                           shows(&painter->capture->facts, SHOWS_WHOLE_JOB)) != blocking)
            continue;
        TRY(intervals_add(painter->arena, &all, time));
        if (peers)
            TRY(intervals_add(painter->arena, &waits,
                              (Interval){time.start, time.start + max_i64(meeting_of(peers, i).wait_ns, 0)}));
    }
    return intervals_normalize(painter->arena, &waits) && intervals_subtract(painter->arena, &waits, hiding, &waits) &&
           intervals_normalize(painter->arena, &all) && intervals_subtract(painter->arena, &all, hiding, &all) &&
           paint(painter, CAUSE_STRAGGLER, &waits) && paint(painter, CAUSE_COMMUNICATION, &all);
}

// Kernels hide collectives, and both hide copies to and from the host.
static bool paint_device(Painter *painter) {
    const Capture *capture = painter->capture;
    Intervals work[CAUSE_COUNT] = {0}, hidable[CAUSE_COUNT] = {0};
    TRY(find_device_traces(painter->analysis, &painter->traced));
    Interval loop = painter->loop->time;
    bool is_mostly_untraced =
        painter->traced.count && intervals_length_within(&painter->traced, loop) <= interval_length(loop) / 2;
    for (size_t i = 0; i < capture->tracks.count; i++) {
        const Track *track = &capture->tracks.items[i];
        const uint32_t *rows = track_rows(capture, track);
        for (size_t j = 0; j < track->count && track->kind == TRACK_DEVICE; j++) {
            const Label *label = span_label(capture, rows[j]);
            if (!is_device_work(label->kind) && label->kind != KIND_DEVICE_PHASE) continue;
            Basis basis = label->kind == KIND_DEVICE_PHASE ? BASIS_DEVICE_EVENTS : BASIS_DEVICE_TRACE;
            if (basis > painter->result->basis && !(is_mostly_untraced && basis == BASIS_DEVICE_TRACE))
                painter->result->basis = basis;
            if (label->role == ROLE_COLLECTIVE && label->kind == KIND_KERNEL) continue;
            Intervals *set =
                label->role == ROLE_COLLECTIVE
                    ? &hidable[CAUSE_COMMUNICATION]
                    : &(label->role == ROLE_TRANSFER ? hidable : work)[cause_of_device_span(painter, rows[j])];
            TRY(intervals_add(painter->arena, set, span_interval(capture, rows[j])));
        }
    }
    // A pool of threads that works behind the loop's back is as good as a device.
    const U32Vec *deferred = &painter->analysis->by_role[ROLE_DEFERRED];
    for (size_t i = 0; i < deferred->count; i++) {
        bool is_eval = intervals_hold(&painter->host[CAUSE_EVAL], issue_time(capture, deferred->items[i]));
        TRY(intervals_add(painter->arena, &work[is_eval ? CAUSE_EVAL : CAUSE_COMPUTE],
                          span_interval(capture, deferred->items[i])));
    }
    TRY(find_waiting_devices(painter->arena, capture, &work[CAUSE_STRAGGLER]) &&
        paint(painter, CAUSE_STRAGGLER, &work[CAUSE_STRAGGLER]));
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++) {
        TRY(intervals_normalize(painter->arena, &work[cause]) && paint(painter, cause, &work[cause]));
        arena_release(painter->arena, work[cause].items);
    }
    TRY(paint_collectives(painter, true, false, &(Intervals){0}));
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++)
        TRY(intervals_normalize(painter->arena, &hidable[cause]) && paint(painter, cause, &hidable[cause]));
    return true;
}

// A recording has the launches of its windows only.
static bool paint_missing_work(Painter *painter) {
    const Facts *facts = &painter->capture->facts;
    const U32Vec *by_role = painter->analysis->by_role;
    Unseen *unseen = &painter->result->unseen;
    bool is_recording = shows(facts, SHOWS_WHOLE_JOB);
    if (!shows(facts, SHOWS_ALL_WORK)) return true;
    if (!is_recording) TRY(find_untraced_time(painter->arena, painter->analysis, unseen));
    if (is_recording ? painter->traced.count == 0
                     : painter->result->basis != BASIS_DEVICE_TRACE && !by_role[ROLE_LAUNCH].count &&
                           !by_role[ROLE_GRAPH_LAUNCH].count)
        return true;
    TRY(find_missing_work(painter->arena, painter->analysis, painter->loop->track, &painter->free, unseen) &&
        paint(painter, CAUSE_COMPILE, &unseen->loading));
    for (UnseenKind kind = UNSEEN_KERNELS; kind <= UNSEEN_QUEUED_WORK; kind++)
        TRY((!is_recording ||
             intervals_intersect(painter->arena, &unseen->time[kind], &painter->traced, &unseen->time[kind])) &&
            paint_unseen(painter, kind));
    return true;
}

// Where each kernel is known, the device idles while the host works by itself, allocates, or launches.
static bool paint_launching(Painter *painter, const Intervals *dispatch) {
    Arena *arena = painter->arena;
    Intervals alone = {0}, updating = {0}, launching = {0}, allocating = {0};
    return intervals_intersect(arena, &painter->host_operators, &painter->traced, &alone) &&
           intervals_intersect(arena, &painter->host[CAUSE_OPTIMIZER], &alone, &updating) &&
           intervals_intersect(arena, dispatch, &painter->traced, &launching) &&
           gather(painter, ROLE_ALLOCATION, NO_ROW, &allocating) && intervals_normalize(arena, &allocating) &&
           intervals_intersect(arena, &allocating, &launching, &allocating) &&
           paint(painter, CAUSE_OPTIMIZER, &updating) && paint(painter, CAUSE_HOST, &alone) &&
           paint(painter, CAUSE_ALLOCATOR, &allocating) && paint(painter, CAUSE_LAUNCH, &launching);
}

static bool paint_work(Painter *painter) {
    Arena *arena = painter->arena;
    Intervals *host = painter->host, calls = {0}, dispatch = {0};
    TRY(gather(painter, ROLE_COLLECTIVE_CALL, NO_ROW, &calls) && intervals_normalize(arena, &calls));
    const Intervals *work[] = {&painter->operators, &host[CAUSE_COMPUTE], &host[CAUSE_OPTIMIZER], &calls};
    TRY(join_work(arena, work, COUNT_OF(work), painter->operators.count ? DISPATCH_TIME : 0, &dispatch));
    // With all of its kernels missing, what the host does between their launches is no computing either.
    if (painter->result->basis == BASIS_HOST && painter->result->unseen.lost_launches.count && !painter->traced.count) {
        TRY(intervals_intersect(arena, &dispatch, &painter->free, &dispatch) &&
            paint(painter, CAUSE_UNKNOWN, &dispatch));
        return intervals_absorb(arena, &painter->result->unseen.time[UNSEEN_KERNELS], &dispatch);
    }
    if (painter->result->basis == BASIS_DEVICE_TRACE && painter->traced.count == 0)
        TRY(intervals_add(arena, &painter->traced,
                          (Interval){painter->capture->facts.start, painter->capture->facts.end}));
    TRY(painter->traced.count == 0 || paint_launching(painter, &dispatch));
    // In a recording, samples tell better than a window's operators what lies between the phases.
    bool done = paint(painter, CAUSE_OPTIMIZER, &host[CAUSE_OPTIMIZER]) &&
                paint(painter, CAUSE_COMPUTE,
                      shows(&painter->capture->facts, SHOWS_WHOLE_JOB) ? &host[CAUSE_COMPUTE] : &dispatch);
    arena_release(arena, dispatch.items);
    return done;
}

static bool paint_host(Painter *painter) {
    Arena *arena = painter->arena;
    Intervals *host = painter->host, busy = {0};
    for (Cause cause = CAUSE_PROFILER; cause <= CAUSE_EVAL; cause++) TRY(paint(painter, cause, &host[cause]));
    // Gloo works on threads of its own, so it costs time only while the stepping thread has nothing else to do.
    if (painter->analysis->by_role[ROLE_COLLECTIVE].count && painter->analysis->collectives->any_on_host)
        TRY(intervals_union(arena, &host[CAUSE_INPUT], &host[CAUSE_OPTIMIZER], &busy) &&
            intervals_union(arena, &busy, &painter->operators, &busy) &&
            paint_collectives(painter, false, true, &(Intervals){0}) &&
            paint_collectives(painter, false, false, &busy));
    TRY(paint(painter, CAUSE_INPUT, &host[CAUSE_INPUT]) && paint(painter, CAUSE_TRANSFER, &host[CAUSE_TRANSFER]));
    // With a device at work unseen, an operator's time on the host says nothing of its cost.
    return paint_unseen(painter, UNSEEN_DEVICE) && paint_unseen(painter, UNSEEN_FOREIGN) && paint_work(painter) &&
           paint_unseen(painter, UNSEEN_HOST) && paint_unseen(painter, UNSEEN_EVENTS) &&
           paint_unseen(painter, UNSEEN_STEP_WORK);
}

// A sample counts for the bracketed cause that it fell in, unless the device was working then.
static bool attribute_bracketed_samples(Painter *painter, const Intervals *exposed) {
    const Capture *capture = painter->capture;
    uint8_t *causes = painter->result->sample_causes = arena_new(painter->arena, uint8_t, capture->samples.count);
    TRY(causes);
    for (size_t i = 0; i < capture->samples.count; i++) {
        const Sample *sample = &capture->samples.items[i];
        bool counts = sample->track == painter->loop->track && intervals_hold(exposed, sample->time);
        Cause cause = counts ? 0 : CAUSE_COUNT;
        while (cause < CAUSE_COUNT && !intervals_hold(&painter->result->by_cause[cause], sample->time)) cause++;
        causes[i] = (uint8_t)cause;
    }
    return true;
}

// A Python profile has no timeline, so its causes are laid end to end, in their proportions.
static bool paint_profile(Painter *painter) {
    const Capture *capture = painter->capture;
    uint32_t leading = leading_profile(capture);
    Interval whole = painter->loop->time;
    double times[CAUSE_COUNT] = {0}, total = 0, so_far = 0;
    for (size_t i = 0; i < capture->profile_stacks.count; i++) {
        const ProfileStack *weight = &capture->profile_stacks.items[i];
        if (capture->profiles.items[weight->profile].thread != capture->profiles.items[leading].thread) continue;
        if (painter->loop->startup_ns && is_import(capture, weight)) continue;
        times[weight->cause] += (double)weight->time;
        total += (double)weight->time;
    }
    for (Cause cause = 0; cause < CAUSE_HOST; cause++) {
        if (times[cause] == 0) continue;
        so_far += times[cause];
        Interval part = {whole.start, whole.start + (int64_t)(so_far / total * (double)interval_length(whole))};
        TRY(paint(painter, cause, &(Intervals){&part, part.end > part.start}));
    }
    return true;
}

static bool paint_unmeasured(Painter *painter) {
    Intervals *work = &painter->result->unseen.time[UNSEEN_STEP_WORK];
    if (!shows(&painter->capture->facts, SHOWS_STEP_ENDS))
        TRY(intervals_add(painter->arena, work, painter->loop->time));
    else
        TRY(gather(painter, ROLE_STEP, painter->loop->track, work) && intervals_normalize(painter->arena, work));
    return paint_unseen(painter, UNSEEN_STEP_WORK);
}

static void discard(Painter *painter, Intervals *set) {
    arena_release(painter->arena, set->items);
    *set = (Intervals){0};
}

// These pieces tile the free time. In a long job they are most of the result, so none is copied that need not be.
static bool paint_unbracketed(Painter *painter) {
    Intervals shared[CAUSE_COUNT] = {0};
    discard(painter, &painter->spare);
    discard(painter, &painter->host[CAUSE_COMPUTE]);
    discard(painter, &painter->host[CAUSE_OPTIMIZER]);
    TRY(share_unbracketed(painter->arena, painter->analysis, &painter->free, shared, painter->result->sample_causes));
    discard(painter, &painter->free);
    TRY(intervals_absorb(painter->arena, &painter->result->unseen.time[UNSEEN_STEP_WORK], &shared[CAUSE_UNKNOWN]));
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++) {
        Intervals *owned = &painter->result->by_cause[cause], before = *owned;
        if (before.count < shared[cause].count) {
            *owned = shared[cause];
            shared[cause] = before;
        }
        TRY(intervals_absorb(painter->arena, owned, &shared[cause]));
        discard(painter, &shared[cause]);
    }
    return true;
}

static bool keep_result(Painter *painter) {
    Arena *lasting = &painter->analysis->arena;
    Attribution *result = painter->result;
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++)
        TRY(arena_adopt(lasting, painter->arena, result->by_cause[cause].items));
    for (UnseenKind kind = 0; kind < UNSEEN_COUNT; kind++)
        TRY(arena_adopt(lasting, painter->arena, result->unseen.time[kind].items));
    result->unseen.loading = (Intervals){0};
    return arena_adopt(lasting, painter->arena, result->unseen.lost_launches.items) &&
           arena_adopt(lasting, painter->arena, result->fetching.items) &&
           arena_adopt(lasting, painter->arena, result->sample_causes);
}

static bool build_attribution(Painter *painter) {
    const Facts *facts = &painter->capture->facts;
    Intervals exposed = {0};
    for (UnseenKind kind = 0; kind < UNSEEN_COUNT; kind++) painter->result->unseen.witness[kind] = NO_ROW;
    const Collectives *collectives = find_collectives(painter->analysis);
    if (!collectives || collectives->are_logged) return collectives != NULL;
    TRY(intervals_add(painter->arena, &painter->free, (Interval){facts->start, facts->end}) && gather_host(painter) &&
        paint_device(painter) && paint_missing_work(painter));
    // Such a source traces the device in a few steps at most, so a device that shows no work may not be idle.
    if (shows_parts_only(facts->shows)) painter->result->basis = BASIS_HOST;
    if (painter->capture->samples.count) TRY(intervals_union(painter->arena, &painter->free, &exposed, &exposed));
    TRY(paint_host(painter) && attribute_bracketed_samples(painter, &exposed));
    if (is_python_profile(facts->shows)) TRY(paint_profile(painter));
    if (shows_parts_only(facts->shows))
        TRY(paint_unmeasured(painter));
    else if (shows(facts, SHOWS_WHOLE_JOB))
        TRY(paint_unbracketed(painter));
    return intervals_absorb(painter->arena, &painter->result->by_cause[CAUSE_HOST], &painter->free) &&
           keep_result(painter);
}

const Attribution *attribute_time(Analysis *analysis) {
    if (analysis->attribution) return analysis->attribution;
    Arena scratch = {0};
    Painter painter = {.analysis = analysis,
                       .arena = &scratch,
                       .capture = analysis->capture,
                       .loop = find_loop(analysis),
                       .result = arena_new(&analysis->arena, Attribution, 1)};
    if (painter.loop && painter.result && build_attribution(&painter)) analysis->attribution = painter.result;
    arena_free(&scratch);
    return analysis->attribution;
}

const char *basis_name(Basis basis) {
    static const char *const names[] = {"host", "device_events", "device_trace"};
    return names[basis];
}
