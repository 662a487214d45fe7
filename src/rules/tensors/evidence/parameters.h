// Weights, their gradients and their updates.
#pragma once

#include "rules/tensors/evidence/search.h"

// A bias has no gradient when a normalisation follows it, and starts at zero, so the rules leave biases out.
static inline bool is_weight(const History *history) { return history->role == TENSOR_WEIGHT; }
bool is_gradient_of_weight(const History *history);

// NULL when it was not saved.
const History *gradient_of(const TensorSearch *search, const History *weight);
const History *weight_of(const TensorSearch *search, const History *gradient);

// Whether the weights could have been updated since the point before this one.
bool follows_training(const History *history, const TensorPoint *point);

// Whether a weight that does not change was meant to. That shows in its gradient, or in no weight changing at all.
bool is_meant_to_learn(const TensorSearch *search, const History *weight, bool does_any_change);
bool does_any_weight_change(const TensorSearch *search);
