// Lets all who watch one job agree on which of them does a thing: the one that creates its file. The files lie in the
// run folder or, for any other source and a folder that cannot be written, under $XDG_STATE_HOME/stepscope.
#pragma once

#include "base/text.h"

#define CLAIMS_FOLDER "actions"

typedef struct {
    const char *run_path;
    bool is_run_folder;
    int64_t origin; // tells a job from an earlier one at its path
} ClaimScope;

// True for the first to ask; and for all, when there is nowhere to write.
bool claim(const ClaimScope *job, const char *name);

// A claim that lapses unless its holder calls this at least every minute. `is_held` is the last result.
bool claim_for_now(const ClaimScope *job, const char *name, bool is_held);
void give_up_claim(const ClaimScope *job, const char *name);
