// Tells validation from the forward passes that are part of training, such as a teacher's or a GAN generator's.
#pragma once

#include "analyze/steps/loop.h"

// Fills loop->evaluation with the passes, and `batch_ends` with the end of each of their batches.
bool find_evaluation(Analysis *analysis, Loop *loop, I64Vec *batch_ends);
