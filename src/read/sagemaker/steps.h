// What a rank's timelines do and do not say about its steps.
#pragma once

#include "model/builder.h"

// The start of the first training step with this number, or with any for UNKNOWN. UNKNOWN when there is none.
int64_t start_of_step(const Capture *capture, int64_t number);

// Gives each request for a batch the number of workers of the loader that was last set up.
bool tie_requests_to_loaders(Builder *builder);

// Sets the capture's detail and, with `warns`, says what was not measured.
bool judge_detail(Builder *builder, bool warns);
