// The answer to "does adding workers pay, and why not". docs/scaling.md gives the meanings.
#pragma once

#include "model/tables/table.h"
#include "scale/points.h"

enum { POINTS, STRATEGIES, LOSSES, FORECASTS, RECOMMENDATIONS, JOBS, SCALE_TABLES };
extern const char *const scale_table_names[SCALE_TABLES];

// Borrows from the study.
typedef struct {
    Arena arena;
    const Study *study;
    ScaleOptions options;
    ScalingPoints points;
    Strategies strategies;
    TextVec verdicts; // one for each strategy
    TextVec notes;    // why a figure is missing, and what one rests on
    Table tables[SCALE_TABLES];
} Scalability;

// The caller frees the result, even after a failure.
bool assess_study(Study *study, const ScaleOptions *options, Scalability *result);
void scalability_free(Scalability *result);

// Its parts.
bool add_verdicts(Scalability *result);
bool add_notes(Scalability *result);
bool add_forecasts(Scalability *result);
bool add_recommendations(Scalability *result);

static inline const char *unit_name(const Strategy *strategy) { return strategy->is_by_step ? "step" : "epoch"; }
// NULL for SCALING_UNKNOWN.
const char *scaling_name(Scaling scaling);
