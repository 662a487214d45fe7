#include "rules/core/job_setup.h"

Framework framework_of(const Case *facts) {
    Str name = row_text((Row){whole(facts, "captures"), 0}, "framework");
    for (Framework framework = FRAMEWORK_TORCH; framework < FRAMEWORK_COUNT; framework++)
        if (str_is(name, framework_name(framework))) return framework;
    return FRAMEWORK_UNKNOWN;
}

const char *advice_for(const Case *facts, const char *const advice[FRAMEWORK_COUNT]) {
    if (advice[framework_of(facts)]) return advice[framework_of(facts)];
    return advice[runs_on_torch(facts) && advice[FRAMEWORK_TORCH] ? FRAMEWORK_TORCH : FRAMEWORK_UNKNOWN];
}

double cores_of(const Case *facts, int64_t rank) {
    const Table *captures = whole(facts, "captures");
    Row own = row_of_rank(captures, rank);
    double neighbours = 0, of_host = 0;
    EACH_ROW(row, captures) {
        if (!str_equal(row_text(row, "host"), row_text(own, "host"))) continue;
        neighbours += row_integer(row, "capture") == 0;
        if (row_integer(row, "rank") == UNKNOWN) of_host = fmax(of_host, row_real(row, "usable_cores"));
    }
    return fmin(row_real(own, "usable_cores"), of_host > 0 ? of_host / fmax(neighbours, 1) : NAN);
}
