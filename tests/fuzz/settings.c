// The targets whose input a user types: configs, rule files, options and the server's requests. No action is taken.
#include "fuzz.h"

#include "base/clock.h"
#include "pages/request.h"
#include "record/plan/config.h"
#include "record/plan/dict_literal.h"
#include "record/run_folder.h"
#include "render/reports.h"
#include "serve/listener.h"
#include "supervisor/rule_file.h"

#include <event2/http.h>
#include <event2/keyvalq_struct.h>

#define NOW (1700000000 * SECOND)
#define QUERY_TIME (50 * MILLISECOND)

static void write_plan(Attempt *attempt, const Plan *plan) {
    Buffer json = {0};
    REQUIRE(plan_write(&attempt->arena, plan, &json));
    require_json(buffer_str(&json));
}

void fuzz_config(Attempt *attempt) {
    Plan plan = {.origin_ns = NOW};
    Error error = {0};
    if (config_apply(attempt->input, NOW, &plan, &error)) {
        REQUIRE(config_equal(attempt->input, attempt->input));
        write_plan(attempt, &plan);
    } else {
        REQUIRE_DESCRIBED(attempt, &error);
    }
}

void fuzz_dict_literal(Attempt *attempt) {
    json_t *object = json_object();
    Error error = {0};
    if (!parse_dict_literal(attempt->input, object, &error)) REQUIRE_DESCRIBED(attempt, &error);
    json_decref(object);
}

static void judge_sample(Attempt *attempt, const Question *question, Rulebook *rules) {
    for (size_t i = 0; i < rules->queries.count; i++) rules->queries.items[i].time_limit_ns = QUERY_TIME;
    Report report;
    REQUIRE(judge_run(sample_run(), question, rules, &report, &(Error){0}) &&
            print_report_json(attempt->sink, &report));
    arena_free(&report.arena);
}

void fuzz_rule_file(Attempt *attempt) {
    Policy policy = {0};
    Error error = {0};
    if (read_rule_file(&attempt->arena, write_file(attempt, "rules.yaml", attempt->input), true, &policy, &error))
        judge_sample(attempt, &WHOLE_RUN, &policy.rules);
    else
        REQUIRE_DESCRIBED(attempt, &error);
}

// Each line is tried as the value of every option that has a grammar.
void fuzz_options(Attempt *attempt) {
    Arena *arena = &attempt->arena;
    Question question = WHOLE_RUN;
    Policy policy = {0};
    Plan plan = {.origin_ns = NOW};
    Error error = {0};
    for (Str rest = attempt->input; rest.length;) {
        const char *value = text_copy(arena, str_take(&rest, '\n'));
        Selection parsed = SELECT_ALL;
        if (parse_ranks(arena, value, &parsed.ranks, &error)) question.selection.ranks = parsed.ranks;
        if (parse_steps(value, &parsed.steps, &error))
            question.selection.steps = parsed.steps;
        else if (parse_seconds(value, &parsed.time, &error))
            question.selection.time = parsed.time;
        parse_size_limit(value, &(int64_t){0}, &error);
        parse_actions(arena, value, &policy.actions, &error);
        rulebook_set(arena, &policy.rules, value, &error);
        for (Str keys = STR(PLAN_KEYS); keys.length;) {
            Plan changed = plan;
            if (plan_set(&changed, str_take_word(&keys), str(value), &error)) plan = changed;
        }
    }
    write_plan(attempt, &plan);
    if (check_selection(sample_run(), &question.selection, &error)) judge_sample(attempt, &question, &policy.rules);
}

// "QUESTION?QUERY", as it follows /api/ in a request. Its `host` is tried as a Host header too.
void fuzz_request(Attempt *attempt) {
    enum { MOST_PARAMETERS_TRIED = 24 };
    static SharedRun shared;
    static const TextVec roots;
    if (!shared.run) REQUIRE(shared_run_init(&shared, sample_run(), &roots));
    Str rest = attempt->input;
    Answerer answerer = find_answerer(str_take(&rest, '?'));
    if (!answerer) return;
    struct evkeyvalq query;
    PageParameter parameters[MOST_PARAMETERS_TRIED + 1] = {0};
    evhttp_parse_query_str(text_copy(&attempt->arena, rest), &query);
    size_t count = 0;
    for (struct evkeyval *pair = query.tqh_first; pair && count < MOST_PARAMETERS_TRIED; pair = pair->next.tqe_next)
        parameters[count++] = (PageParameter){pair->key, pair->value};
    Listener listener = {.token = "0123456789abcdef0123456789abcdef", .machine = "node.example"};
    listener_knows_host(&listener, parameter_value(parameters, "host"));
    listener_takes_token(&listener, parameter_value(parameters, "token"));
    PageRequest page_request = {.parameters = parameters,
                                .shared = &shared,
                                .baseline = parameter_value(parameters, "baseline") ? &shared : NULL,
                                .rules = &(Rulebook){0},
                                .question = WHOLE_RUN,
                                .deadline = answerer == answer_sql ? monotonic_ns() + QUERY_TIME : 0};
    Error error = {0};
    bool done = answer_with(answerer, &page_request, &error);
    REQUIRE(done || error.message[0]);
    if (done && !page_request.is_csv) require_json(buffer_str(&page_request.answer.text));
    arena_free(&page_request.answer.arena);
    evhttp_clear_headers(&query);
}
