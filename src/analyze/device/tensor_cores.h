// Tensor Cores, and AMD's matrix cores, judged by names. A name is evidence, not proof.
#pragma once

#include "model/capture.h"

// 1 or 0; UNKNOWN for a matrix kernel whose name does not say.
int64_t uses_tensor_cores(Str kernel);

// Whether the operator is of a kind that can run on them.
bool operator_is_eligible(Str name);
// The same for a type of operator in TensorFlow or XLA.
bool type_is_eligible(Str type);

// True unless the device is known to be too old.
bool may_have_tensor_cores(const Device *device);
