#include "record/plan/sagemaker_config.h"

#include "base/clock.h"
#include "record/plan/dict_literal.h"

#include <math.h>

static json_t *member(json_t *object, const char *wanted) {
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) if (str_is_nocase(str(key), wanted)) return value;
    return NULL;
}

bool is_sagemaker_config(json_t *root) {
    return member(root, "ProfilingParameters") || member(root, "DisableProfiler") || member(root, "S3OutputPath") ||
           member(root, "ProfilingIntervalInMilliseconds");
}

static bool is_absent(const json_t *value) { return !value || json_is_null(value); }

// Leaves `result` as it is when the key is absent. A `scale` of 1 asks for a whole number.
static bool read_number(json_t *range, const char *key, double least, int64_t scale, int64_t *result, Error *error) {
    const json_t *value = member(range, key);
    if (is_absent(value)) return true;
    double number =
        json_is_number(value) ? json_number_value(value) : parse_real(str_trim(str(json_string_value(value))));
    if (!(number >= least && number < 4e9) || (scale == 1 && number != floor(number)))
        return fail(error, "has a %s that is not a %snumber from %g to 4 billion", key, scale == 1 ? "whole " : "",
                    least);
    *result = llround(number * (double)scale);
    return true;
}

int64_t sagemaker_interval_ms(json_t *root) {
    int64_t interval = UNKNOWN;
    read_number(root, "ProfilingIntervalInMilliseconds", 1, 1, &interval, &(Error){0});
    return interval;
}

// A category with no range is off.
static bool add_range(json_t *range, WindowKind kind, int64_t now_ns, Plan *plan, Error *error) {
    PlannedWindow window = UNBOUNDED_WINDOW(kind);
    int64_t steps = UNKNOWN, duration = UNKNOWN;
    // The SDK writes Duration where its documents say DurationInSeconds.
    TRY(read_number(range, "StartStep", 0, 1, &window.first_step, error) &&
        read_number(range, "NumSteps", 1, 1, &steps, error) &&
        read_number(range, "StartTimeInSecSinceEpoch", 0, SECOND, &window.start_ns, error) &&
        read_number(range, "Duration", 0.001, SECOND, &duration, error) &&
        read_number(range, "DurationInSeconds", 0.001, SECOND, &duration, error));
    bool has_steps = window.first_step != UNKNOWN || steps != UNKNOWN;
    bool has_time = window.start_ns != UNKNOWN || duration != UNKNOWN;
    if (has_steps && has_time) return fail(error, "has both steps and times; give one or the other");
    if (!has_steps && !has_time) return true;
    if (window.first_step == UNKNOWN && window.start_ns == UNKNOWN) window.start_ns = now_ns;
    if (window.first_step != UNKNOWN)
        window.end_step = window.first_step + max_i64(steps, 1);
    else if (duration != UNKNOWN)
        window.end_ns = window.start_ns + duration;
    else
        window.count = max_i64(steps, 1);
    return plan_add_window(plan, window, error);
}

static bool choose_python_profiler(json_t *range, Plan *plan, Error *error) {
    // "default" takes each timer in turn, in steps 9, 10 and 11.
    static const char *const timers[][2] = {
        {"total_time", "total"}, {"cpu_time", "cpu"}, {"off_cpu_time", "off_cpu"}, {"default", "in_turn"}};
    const json_t *profiler = member(range, "ProfilerName"), *timer = member(range, "cProfileTimer");
    Error cause = {0};
    if (!is_absent(profiler) && !plan_set(plan, STR("python_profiler"), str(json_string_value(profiler)), &cause))
        return fail(error, "has a ProfilerName that %s", error_text(&cause));
    for (size_t i = 0; i < COUNT_OF(timers); i++) {
        if (!str_is_nocase(str(json_string_value(timer)), timers[i][0])) continue;
        plan->python_timer = timers[i][1];
        return true;
    }
    return is_absent(timer) ||
           fail(error, "has a cProfileTimer that is not total_time, cpu_time, off_cpu_time or default");
}

static bool apply_category(json_t *value, WindowKind kind, int64_t now_ns, Plan *plan, Error *error) {
    if (is_absent(value)) return true;
    if (!json_is_object(value) && !json_is_string(value))
        return fail(error, "should be a dict in a string, such as \"{'StartStep': 5, 'NumSteps': 3}\"");
    json_t *range = json_is_object(value) ? json_incref(value) : json_object();
    bool done = range && (json_is_object(value) || parse_dict_literal(str(json_string_value(value)), range, error)) &&
                add_range(range, kind, now_ns, plan, error) &&
                (kind != WINDOW_PYTHON || choose_python_profiler(range, plan, error));
    json_decref(range);
    return done;
}

bool apply_sagemaker_config(json_t *root, int64_t now_ns, Plan *plan, const char **key, Error *error) {
    static const char *const categories[] = {[WINDOW_DETAILED] = "DetailedProfilingConfig",
                                             [WINDOW_DATALOADER] = "DataloaderProfilingConfig",
                                             [WINDOW_PYTHON] = "PythonProfilingConfig"};
    const json_t *disabled = member(root, "DisableProfiler");
    if (json_is_true(disabled) || str_is_nocase(str(json_string_value(disabled)), "true")) return true;
    json_t *parameters = member(root, *key = "ProfilingParameters");
    if (!is_absent(parameters) && !json_is_object(parameters)) return fail(error, "should be an object");
    for (WindowKind kind = 0; kind < COUNT_OF(categories); kind++)
        TRY(apply_category(member(parameters, *key = categories[kind]), kind, now_ns, plan, error));
    return true;
}
