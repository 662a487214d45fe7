// The steps in groups of Question.steps_per_group, summed. However long the job, a chart needs only so many rows.
#pragma once

#include "analyze/core/view.h"

// By rank, capture and start. A group is of one mode, and is named by its steps' numbers over the group's size.
extern const View step_groups_view;

enum {
    GROUP_RANK,
    GROUP_CAPTURE,
    GROUP_IS_EVAL,
    GROUP_NUMBER,
    GROUP_FIRST_STEP,
    GROUP_LAST_STEP,
    GROUP_START,
    GROUP_END,
    GROUP_STEPS,
    GROUP_HAS_WARMUP,
    GROUP_HAS_PROFILED,
    GROUP_DURATION,
    GROUP_CAUSES, // a time for each
    GROUP_COLUMN_COUNT = GROUP_CAUSES + CAUSE_COUNT
};
