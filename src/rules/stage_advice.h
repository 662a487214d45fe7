#pragma once

#include "rules/argument.h"

// Words the fix for the slowest stage of the rank's tf.data pipeline. Leaves the finding alone if it has none.
bool advise_stage(Case *facts, const RankBudget *rank, Finding *finding);
