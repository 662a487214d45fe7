// median, percentile, stddev and REGEXP, which SQLite leaves to its users.
#include "engine/query/sql_parts.h"

#include <regex.h>

typedef struct {
    Arena arena;
    RealVec values;
    double fraction;
} Values;

static bool is_number(sqlite3_value *value) {
    int type = sqlite3_value_numeric_type(value);
    return type == SQLITE_INTEGER || type == SQLITE_FLOAT;
}

static void add_value(sqlite3_context *context, int count, sqlite3_value **arguments) {
    double percent = count == 2 ? sqlite3_value_double(arguments[1]) : 50;
    if (count == 2 && !(is_number(arguments[1]) && percent >= 0 && percent <= 100)) {
        sqlite3_result_error(context, "the second argument of percentile() must be from 0 to 100", -1);
        return;
    }
    if (!is_number(arguments[0])) return;
    Values *state = sqlite3_aggregate_context(context, sizeof *state);
    if (state && vec_push(&state->arena, &state->values, sqlite3_value_double(arguments[0])))
        state->fraction = percent / 100;
    else
        sqlite3_result_error_nomem(context);
}

static void finish_percentile(sqlite3_context *context) {
    Values *state = sqlite3_aggregate_context(context, 0);
    if (!state) return;
    vec_sort(&state->values, compare_real);
    sqlite3_result_double(context, quantile_of_sorted(state->values.items, state->values.count, state->fraction));
    arena_free(&state->arena);
}

typedef struct {
    double count, mean, squares;
} Moments;

static void add_moment(sqlite3_context *context, int count, sqlite3_value **arguments) {
    (void)count;
    Moments *state = sqlite3_aggregate_context(context, sizeof *state);
    if (!state) sqlite3_result_error_nomem(context);
    if (!state || !is_number(arguments[0])) return;
    double value = sqlite3_value_double(arguments[0]), step = value - state->mean;
    state->mean += step / ++state->count;
    state->squares += step * (value - state->mean);
}

static void finish_deviation(sqlite3_context *context) {
    const Moments *state = sqlite3_aggregate_context(context, 0);
    if (state && state->count > 1) sqlite3_result_double(context, sqrt(state->squares / (state->count - 1)));
}

static void free_pattern(void *pattern) {
    regfree(pattern);
    free(pattern);
}

static void match_pattern(sqlite3_context *context, int count, sqlite3_value **arguments) {
    (void)count;
    const char *source = (const char *)sqlite3_value_text(arguments[0]),
               *subject = (const char *)sqlite3_value_text(arguments[1]);
    if (!source || !subject) return;
    regex_t *kept = sqlite3_get_auxdata(context, 0), *pattern = kept ? kept : malloc(sizeof *pattern);
    int failure = !pattern ? REG_ESPACE : kept ? 0 : regcomp(pattern, source, REG_EXTENDED | REG_NOSUB);
    if (failure) {
        char message[160] = "REGEXP: ";
        regerror(failure, NULL, message + strlen(message), sizeof message - strlen(message));
        sqlite3_result_error(context, message, -1);
        free(pattern);
        return;
    }
    sqlite3_result_int(context, regexec(pattern, subject, 0, NULL, 0) == 0);
    if (!kept) sqlite3_set_auxdata(context, 0, pattern, free_pattern);
}

int install_functions(sqlite3 *database) {
    int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC;
    int code = sqlite3_create_function(database, "median", 1, flags, NULL, NULL, add_value, finish_percentile);
    if (code == SQLITE_OK)
        code = sqlite3_create_function(database, "percentile", 2, flags, NULL, NULL, add_value, finish_percentile);
    if (code == SQLITE_OK)
        code = sqlite3_create_function(database, "stddev", 1, flags, NULL, NULL, add_moment, finish_deviation);
    if (code == SQLITE_OK)
        code = sqlite3_create_function(database, "regexp", 2, flags, NULL, match_pattern, NULL, NULL);
    return code;
}
