// In graph frameworks an operator is a node with a name of its own and a type, and its kernels say that they are its.
#pragma once

#include "base/json/tokens.h"
#include "model/args.h"

// Each is empty where the source does not say.
static inline Str stated_operator(const Capture *capture, const Label *work) {
    return json_unquoted(arg_place(capture, work, ARG_OPERATOR).text);
}

static inline Str operator_type(const Capture *capture, const Label *operator_or_work) {
    return json_unquoted(arg_place(capture, operator_or_work, ARG_OPERATOR_TYPE).text);
}
