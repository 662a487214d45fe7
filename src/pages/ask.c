#include "pages/ask.h"

Answerer find_answerer(Str name) {
#define MATCH_ANSWERER(known)                                                                                          \
    if (str_is(name, #known)) return answer_##known;
    EACH_ANSWERER(MATCH_ANSWERER)
    return NULL;
}

const char *parameter_value(const AskParameter *parameters, const char *name) {
    for (; parameters->name; parameters++)
        if (!strcmp(parameters->name, name) && parameters->value && parameters->value[0]) return parameters->value;
    return NULL;
}

int64_t ask_number(const Ask *ask, const char *name, int64_t usual, int64_t least, int64_t most) {
    int64_t value = parse_integer(str(ask_text(ask, name)));
    return value == UNKNOWN ? usual : min_i64(max_i64(value, least), most);
}

static bool select_host(Ask *ask, const char *host, Error *error) {
    Intervals ranks = {0};
    bool is_known = false;
    for (size_t i = 0; i < ask->run->members.count; i++) {
        const Member *member = &ask->run->members.items[i];
        if (!str_is(str(member->host), host)) continue;
        is_known = true;
        if (member->rank != UNKNOWN)
            TRY(intervals_add(&ask->arena, &ranks, (Interval){member->rank, add_capped(member->rank, 1)}));
    }
    ask->question.selection.ranks = ranks;
    return is_known || fail(error, "the run has no host '%s'", host);
}

static bool read_selection(Ask *ask, Error *error) {
    Selection *selection = &ask->question.selection;
    const char *host = ask_text(ask, "host"), *ranks = ask_text(ask, "ranks"), *steps = ask_text(ask, "steps"),
               *time = ask_text(ask, "time");
    if (host) TRY(select_host(ask, host, error));
    if (ranks) selection->ranks = (Intervals){0};
    return (!ranks || parse_ranks(&ask->arena, ranks, &selection->ranks, error)) &&
           (!steps || parse_steps(steps, &selection->steps, error)) &&
           (!time || parse_seconds(time, &selection->time, error));
}

bool answer_with(Answerer answerer, Ask *ask, Error *error) {
    Run run;
    bool done = subject_borrow(ask->subject, &run);
    run.options.deadline = ask->deadline;
    ask->run = &run;
    json_open(&ask->answer, NULL, '{');
    done = done && read_selection(ask, error) && answerer(ask, error);
    if (!ask->is_csv) json_close(&ask->answer, '}');
    ask->run = NULL;
    subject_give_back(&run);
    arena_free(&ask->arena);
    return done && !ask->answer.failed;
}

bool ask_window(Ask *ask, Interval *window, Error *error) {
    *window = interval_clip(run_extent(ask->run), ask->question.selection.time);
    Interval steps = ALL_TIME;
    if (is_bounded(ask->question.selection.steps)) TRY(time_of_steps(ask->run, &ask->question, &steps, error));
    *window = interval_clip(*window, steps);
    window->start = min_i64(window->start, LATEST_TIME);
    window->end = min_i64(max_i64(window->end, window->start + 1), LATEST_TIME + 1);
    return true;
}

bool ask_view(Ask *ask, const char *name, Table *table, Error *error) {
    Request request = {.result = table};
    *table = (Table){0};
    return find_view(name, NULL, &request.view, error) && run_views(ask->run, &ask->question, &request, 1, error);
}

bool ask_first_ranks(Ask *ask, size_t *left_out) {
    const size_t most = 16;
    Intervals first = {0};
    size_t count = 0;
    for (size_t i = 0; i < ask->run->capture_count; i++) {
        const Member *member = &ask->run->members.items[i];
        if (member->number || !selects_rank(&ask->question.selection, member->rank) || ++count > most) continue;
        TRY(intervals_add(&ask->arena, &first, (Interval){member->rank, add_capped(member->rank, 1)}));
    }
    *left_out = count - min_size(count, most);
    if (*left_out) ask->question.selection.ranks = first;
    return true;
}

bool ask_visit(Ask *ask, Visitor visit, void *context, Error *error) {
    Run *run = ask->run;
    const char *host = ask_text(ask, "host");
    Question host_question;
    TRY(question_for_hosts(run, &ask->question, &host_question, error));
    for (Member *member = run->members.items; member < run->members.items + run->members.count; member++) {
        if (!member_is_asked(run, member, &ask->question.selection, true) || (host && !str_is(str(member->host), host)))
            continue;
        TRY(member_acquire(run, member, error));
        Arena arena = {0};
        Scope scope;
        bool done =
            scope_init(&scope, &arena, &member->analysis, member->rank == UNKNOWN ? &host_question : &ask->question) &&
            visit(context, member, &scope);
        arena_free(&arena);
        member_release(member);
        TRY(done);
    }
    return true;
}

bool printed_text(Arena *arena, bool (*print)(FILE *, const void *), const void *what, Buffer *text) {
    char *bytes = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&bytes, &size);
    TRY(out);
    bool done = print(out, what) && !ferror(out);
    done = fclose(out) == 0 && done && buffer_add(arena, text, (Str){bytes, size});
    free(bytes);
    return done;
}

bool ask_nest(Ask *ask, const char *key, bool (*print)(FILE *, const void *), const void *what) {
    Buffer text = {0};
    TRY(printed_text(&ask->arena, print, what, &text));
    json_nest(&ask->answer, key, buffer_str(&text));
    return true;
}
