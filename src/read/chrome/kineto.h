// What PyTorch's categories and names mean, from 2020 on.
#pragma once

#include "model/builder.h"

typedef struct {
    Str name, category, args;
    Str process; // when it is a name rather than a number
} KinetoEvent;

bool kineto_label(Builder *builder, const KinetoEvent *event, uint32_t *label);

// Warns of device activity that the trace holds but that cannot be used as timings.
bool kineto_warn_of_limits(Builder *builder);
