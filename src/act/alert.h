// A finding in the words and the JSON that leave the machine.
#pragma once

#include "act/action.h"

// One line: the rule, the summary, the place and the fix. NULL when memory runs out.
const char *describe_alert(Arena *arena, const Finding *finding);

// Fills in the alert, whose arena and run are set. False when memory runs out.
bool fill_alert(Alert *alert, const Report *report, const Finding *finding);
