// What PyTorch's categories and names mean, from 2020 on.
#pragma once

#include "model/builder.h"

typedef struct {
    Str name, category, args;
    Str process; // when it is a name rather than a number
} KinetoEvent;

bool kineto_label(Builder *builder, const KinetoEvent *event, uint32_t *label);

// Declares what the trace cannot show, and which framework it is of.
bool kineto_describe_source(Builder *builder);
