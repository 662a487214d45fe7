#include "rules/tensors/evidence/classes.h"

typedef struct {
    uint32_t label, prediction;
} LabelPair;

typedef VEC(LabelPair) LabelPairs;

const History *predictions_for(const History *labels, const Histories *candidates) {
    for (size_t i = 0; i < candidates->count; i++)
        if (!strcmp(candidates->items[i]->layer, labels->layer)) return candidates->items[i];
    return candidates->count ? candidates->items[0] : NULL;
}

// Negative labels are those that a loss ignores.
static bool add_pairs(TensorSearch *search, const TensorPoint *labels, const TensorPoint *predictions,
                      LabelPairs *pairs, size_t *classes) {
    const float *truths = numbers_of(search, labels->figures.ids);
    const float *guesses = predictions ? numbers_of(search, predictions->figures.ids) : truths;
    for (size_t i = 0; i < labels->figures.ids.count; i++) {
        if (!(truths[i] >= 0 && guesses[i] >= 0)) continue;
        LabelPair pair = {(uint32_t)fminf(truths[i], MOST_CLASSES), (uint32_t)fminf(guesses[i], MOST_CLASSES)};
        *classes = (size_t)max_i64((int64_t)*classes, max_i64(pair.label, pair.prediction) + 1);
        TRY(vec_push(search->arena, pairs, pair));
    }
    return true;
}

bool tally_classes(TensorSearch *search, const History *labels, const History *predictions, size_t enough,
                   ClassTally *tally) {
    *tally = (ClassTally){.labels = labels};
    LabelPairs pairs = {0};
    const TensorPoint *guess = predictions ? &vec_last(&predictions->points) : NULL;
    for (size_t i = labels->points.count; i-- > 0 && pairs.count < enough;) {
        const TensorPoint *truth = &labels->points.items[i];
        while (guess && guess > predictions->points.items && guess->step > truth->step) guess--;
        if (guess && (guess->step != truth->step || guess->figures.ids.count != truth->figures.ids.count)) continue;
        if (!tally->last) tally->last = truth;
        TRY(add_pairs(search, truth, guess, &pairs, &tally->classes));
    }
    if (tally->classes < 2 || tally->classes > MOST_CLASSES) return true;
    TRY(tally->counts = arena_new(search->arena, size_t, tally->classes));
    if (predictions) TRY(tally->confusion = arena_new(search->arena, size_t, tally->classes * tally->classes));
    for (tally->samples = 0; tally->samples < pairs.count; tally->samples++) {
        LabelPair pair = pairs.items[tally->samples];
        tally->counts[pair.label]++;
        tally->right += predictions && pair.label == pair.prediction;
        if (predictions) tally->confusion[pair.label * tally->classes + pair.prediction]++;
    }
    return true;
}
