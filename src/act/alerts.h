// Turns a series of reports on one job into announcements and actions, each once for a rule.
#pragma once

#include "act/action.h"
#include "act/claims.h"

#define DEFAULT_ACTION_TIME (30 * SECOND)

typedef struct {
    // The caller sets these, and zeroes the rest.
    Claimed job;
    const Actions *actions;
    int64_t action_time_ns;
    // Called before anything is done for a finding. `is_news` is true once for each rule that warns. May be NULL.
    void (*announce)(void *context, const Finding *finding, const char *line, bool is_news);
    void *context;

    Arena arena;
    Interner rules, deeds;
    VEC(struct Sighting) sightings; // by rule
} Alerts;

// Both tell on stderr what they did. An action that fails is a warning.
void alerts_prepare(Alerts *alerts);
// While the job runs, a finding that is not critical has to last for a few seconds first.
bool alerts_review(Alerts *alerts, const Report *report);

static inline void alerts_free(Alerts *alerts) { arena_free(&alerts->arena); }
