#include "engine/query.h"

#include "analyze/phases.h"
#include "analyze/views/all.h"
#include "base/threads.h"

#include <inttypes.h>

bool member_is_asked(const Run *run, const Member *member, const Selection *selection, bool sees_hosts) {
    if (member->rank != UNKNOWN) return selects_rank(selection, member->rank);
    if (!sees_hosts || selection->ranks.count == 0 || member->facts.clock != CLOCK_OWN) return sees_hosts;
    for (size_t i = 0; i < run->capture_count; i++) {
        const Member *rank = &run->members.items[i];
        if (selects_rank(selection, rank->rank) && str_equal(str(rank->host), str(member->host))) return true;
    }
    return false;
}

bool time_of_steps(Run *run, const Question *question, Interval *time, Error *error) {
    *time = (Interval){INT64_MAX, -INT64_MAX};
    for (size_t i = 0; i < run->capture_count; i++) {
        Member *member = &run->members.items[i];
        if (!selects_rank(&question->selection, member->rank)) continue;
        Scope scope;
        TRY(member_acquire(run, member, error));
        bool done = scope_init(&scope, NULL, &member->analysis, question);
        member_release(member);
        TRY(done);
        if (interval_length(scope.steps))
            *time = (Interval){min_i64(time->start, scope.steps.start + member->shift),
                               max_i64(time->end, scope.steps.end + member->shift)};
    }
    if (time->start > time->end) *time = (Interval){0, 0};
    return true;
}

bool question_for_hosts(Run *run, const Question *question, Question *result, Error *error) {
    *result = *question;
    result->has_ranks = run->capture_count > 0;
    if (!is_bounded(question->selection.steps) || run->members.count == run->capture_count) return true;
    Interval time;
    TRY(time_of_steps(run, question, &time, error));
    result->selection.time = interval_clip(time, question->selection.time);
    return true;
}

bool check_selection(Run *run, const Selection *selection, Error *error) {
    bool has_rank = selection->ranks.count == 0;
    for (size_t i = 0; i < run->capture_count; i++) has_rank |= selects_rank(selection, run->members.items[i].rank);
    if (!has_rank && run->capture_count == 0) return fail(error, "--ranks matches nothing: the run has no ranks");
    if (!has_rank)
        return fail(error, "--ranks matches nothing: the run's ranks go from %" PRId64 " to %" PRId64,
                    run->members.items[0].rank, run->members.items[run->capture_count - 1].rank);
    int64_t end = 0;
    for (size_t i = 0; i < run->members.count; i++)
        end = max_i64(end, run->members.items[i].facts.end + run->members.items[i].shift);
    if (selection->time.start > end || selection->time.end <= 0)
        return fail(error, "--time matches nothing: the run lasts from 0 to %.6f s", (double)end / 1e9);
    if (!is_bounded(selection->steps)) return true;
    for (size_t i = 0; i < run->capture_count; i++)
        if (interval_length(interval_clip(run->members.items[i].facts.tensor_steps, selection->steps))) return true;
    Interval time;
    TRY(time_of_steps(run, &(Question){.selection = *selection}, &time, error));
    return interval_length(time) ||
           fail(error, "--steps matches nothing; `stepscope show steps` lists the run's steps");
}

typedef struct {
    Run *run;
    const Question *question, *host_question;
    const Request *requests;
    size_t request_count;
    size_t first_member; // of this round
    Table *partials;     // by member of the round, then by request
    Error *errors;
} Round;

static bool map_member(void *context, size_t index) {
    const Round *round = context;
    Member *member = &round->run->members.items[round->first_member + index];
    bool is_acquired = false, done = true;
    for (size_t i = 0; i < round->request_count && done; i++) {
        const View *view = round->requests[i].view;
        if (view == &runs_view ||
            !member_is_asked(round->run, member, &round->question->selection, view->flags & VIEW_SEES_HOSTS))
            continue;
        if (!is_acquired) TRY(member_acquire(round->run, member, &round->errors[index]));
        is_acquired = true;
        Question question = member->rank == UNKNOWN ? *round->host_question : *round->question;
        question.steady = round->requests[i].steady;
        question.unprofiled = round->requests[i].unprofiled;
        Table *partial = &round->partials[index * round->request_count + i];
        table_init(partial, view->columns, view->column_count);
        done = map_view(view, &member->analysis, &question, partial);
    }
    if (is_acquired) member_release(member);
    return done;
}

// Joins in the members' order, so that the result does not depend on which thread finished first.
static bool join_partials(const Round *round, size_t members, bool done) {
    for (size_t i = 0; i < members * round->request_count; i++) {
        Table *result = round->requests[i % round->request_count].result, *partial = &round->partials[i];
        if (result->row_count == 0 && partial->row_count) {
            table_free(result);
            *result = *partial;
            *partial = (Table){0};
        }
        done = done && table_append(result, partial);
        table_free(partial);
    }
    for (size_t i = 0; i < round->request_count; i++) done = done && table_fold(round->requests[i].result);
    return done;
}

static bool run_rounds(Arena *arena, Round *round, Error *error) {
    Run *run = round->run;
    size_t most = min_size(16 * run->options.threads, run->members.count);
    round->partials = arena_new(arena, Table, most * round->request_count);
    TRY(round->partials && (round->errors = arena_new(arena, Error, most)));
    for (; round->first_member < run->members.count; round->first_member += most) {
        size_t members = min_size(most, run->members.count - round->first_member);
        if (join_partials(round, members, parallel_for(run->options.threads, members, map_member, round))) continue;
        for (size_t i = 0; i < members; i++)
            if (round->errors[i].message[0]) *error = round->errors[i];
        return false;
    }
    return true;
}

// Hosts have no steps, so their phases come from the ranks.
static bool add_phases(Arena *arena, Run *run, Question *question, Error *error) {
    RankPhases *phases = arena_new(arena, RankPhases, run->capture_count);
    TRY(phases);
    question->phases = phases;
    for (size_t i = 0; i < run->capture_count; i++) {
        Member *member = &run->members.items[i];
        if (!selects_rank(&question->selection, member->rank)) continue;
        TRY(member_acquire(run, member, error));
        bool done = find_phases(arena, &member->analysis, member->host, &phases[question->phase_count++]);
        member_release(member);
        TRY(done);
    }
    return true;
}

bool run_views(Run *run, const Question *question, const Request *requests, size_t count, Error *error) {
    for (size_t i = 0; i < count; i++)
        table_init(requests[i].result, requests[i].view->columns, requests[i].view->column_count);
    Question host_question;
    TRY(question_for_hosts(run, question, &host_question, error));
    Arena arena = {0};
    Round round = {.run = run,
                   .question = question,
                   .host_question = &host_question,
                   .requests = requests,
                   .request_count = count};
    unsigned flags = 0;
    for (size_t i = 0; i < count; i++) flags |= requests[i].view->flags;
    bool done = (!(flags & VIEW_NEEDS_PHASES) || add_phases(&arena, run, &host_question, error)) &&
                run_rounds(&arena, &round, error);
    arena_free(&arena);
    for (size_t i = 0; i < count && done; i++)
        done = requests[i].view == &runs_view ? list_runs(&run->found, 1, requests[i].result)
                                              : finish_view(requests[i].view, requests[i].result);
    return done;
}
