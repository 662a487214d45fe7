// Labels, and what the model took them for.
#pragma once

#include "rules/tensors/evidence/search.h"

// With more, they are a vocabulary, whose words are never in balance.
enum { MOST_CLASSES = 1024 };

static inline bool is_labels(const History *history) { return history->role == TENSOR_LABELS; }
static inline bool is_predictions(const History *history) { return history->role == TENSOR_PREDICTIONS; }

typedef struct {
    const History *labels;
    const TensorPoint *last;
    size_t classes, samples; // no samples when there are no labels of classes
    size_t right;            // of the predictions
    size_t *counts;          // by label
    size_t *confusion;       // by label and then prediction; NULL with no predictions
} ClassTally;

// Counts the latest steps until there are `enough` samples. With `predictions`, only steps that have them count.
bool tally_classes(TensorSearch *search, const History *labels, const History *predictions, size_t enough,
                   ClassTally *tally);

// Of the candidates, the one that goes into the same loss as the labels, or else the first. NULL when there is none.
const History *predictions_for(const History *labels, const Histories *candidates);

// A model that is not accurate yet is wrong about every class.
static inline bool is_mostly_right(const ClassTally *tally) { return 2 * tally->right > tally->samples; }

static inline double share_taken_for(const ClassTally *tally, size_t label, size_t prediction) {
    return (double)tally->confusion[label * tally->classes + prediction] / (double)tally->counts[label];
}
