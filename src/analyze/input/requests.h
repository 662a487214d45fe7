// The requests for batches that the loop waits for, on its own thread or in a program that it calls.
#pragma once

#include "analyze/steps/loop.h"

// Rows in order of start.
bool list_requests(Analysis *analysis, const Loop *loop, U32Vec *requests);
