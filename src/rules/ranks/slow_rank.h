// Why one rank is slower than its peers.
#pragma once

#include "rules/core/rule.h"

typedef struct {
    Cause cause;       // the one that it has most more of
    double own, peers; // its share of the loop, and their mean
    const char *why;   // samples, tokens, cpu_throttling, gpu_throttling, device, or else the cause's name
    const char *action, *reason;
    Location location;
} Slowness;

bool explain_slowness(RuleContext *context, const RankBudget *rank, Slowness *slowness);
