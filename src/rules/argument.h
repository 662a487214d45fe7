// The steps that rules have in common: how much time is at stake, where it is spent, and what removing it would gain.
#pragma once

#include "rules/rule.h"

// The first two parameters of a rule that is about one cause.
#define SHARE_PARAMETERS(warn, info)                                                                                   \
    {"warn_share", warn, 0, 1, "warn from this share of the loop, warm-up aside"}, {                                   \
        "info_share", info, 0, 1, "mention it from this share"                                                         \
    }
enum { WARN_SHARE, INFO_SHARE };

// A smaller gain is not worth a warning.
#define LEAST_SPEEDUP 1.08

bool collect_budgets(Case *facts);

// A named cell of the first row for `rank`; NAN when there is none.
double rank_figure(const Case *facts, RuleInput input, int64_t rank, const char *column);

typedef struct {
    const RankBudget *worst; // the rank where the cause has its largest share
    int64_t culprit;         // that rank, if it stands out from the others; else UNKNOWN
    double share;            // of the whole loop: the culprit's, or else the job's
    double steady_share;
} Stake;

Stake stake_of(const Case *facts, Cause cause);

typedef struct {
    Location location;
    double time, waiting; // steady nanoseconds in the function, and the part off the CPU; NAN when unknown
} Hotspot;

// The innermost of the user's functions that holds the cause's time on a rank, and its busiest line.
bool locate(const Case *facts, int64_t rank, Cause cause, bool in_workers, Hotspot *hotspot);

// Loop time now over loop time with `fraction` of the cause gone from every rank. Ranks move together, so the slowest
// after the change sets the pace.
double speedup_without(const Case *facts, Cause cause, double fraction);

// The fix removes `likely` of the cause's time, a milder one `low`, and none more than `high`.
Speedup predict(const Case *facts, Cause cause, double likely, double low, double high);

// "61% of the loop <predicate>", naming the rank where one stands out. NULL when memory runs out.
const char *describe_stake(Case *facts, const Stake *stake, const char *predicate);

// Sets the severity from the share and the gain, and adds the finding if it is worth mentioning.
bool conclude(Case *facts, double share, Finding finding);
