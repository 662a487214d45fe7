// What smdebug's names and collections say of its tensors.
#pragma once

#include "model/builder.h"

typedef struct {
    Interner names;
    VEC(Buffer) collections; // for each name, joined by commas
} Memberships;

// From a collections file. What is not valid in it is passed over, and clears `is_valid`.
bool parse_collections(Arena *arena, Str json, Memberships *memberships, bool *is_valid);

// "smdebug/reductions/abs_max/NAME" gives "abs_max" and NAME.
bool split_reduction_name(Str name, Str *reduction, Str *base);

// Fills in the role, the layer and the collections of a tensor that has only its name.
bool classify_tensor(Builder *builder, const Memberships *memberships, Str name, Tensor *tensor);

// PyTorch's names start with the model's class, which only all of them together show. Takes it off their layers, and
// marks the inputs of the model itself. The tensors before `first` are left alone.
bool separate_model_name(Builder *builder, size_t first);
