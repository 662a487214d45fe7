#include "rules/tensors/evidence/parameters.h"

bool is_gradient_of_weight(const History *history) {
    Str name = str(history->name);
    return history->role == TENSOR_GRADIENT && !str_has_any(name, ".bias _bias /bias /beta");
}

static bool are_pair(const History *weight, const History *gradient) {
    if (!is_weight(weight) || gradient->role != TENSOR_GRADIENT) return false;
    if (str_starts(str(gradient->name), "gradient/"))
        return !strcmp(gradient->name + strlen("gradient/"), weight->name);
    return weight->layer[0] && !strcmp(weight->layer, gradient->layer) && is_gradient_of_weight(gradient);
}

const History *gradient_of(const TensorSearch *search, const History *weight) {
    EACH_HISTORY(history, search->rank) {
        if (are_pair(weight, history)) return history;
    }
    return NULL;
}

const History *weight_of(const TensorSearch *search, const History *gradient) {
    EACH_HISTORY(history, search->rank) {
        if (are_pair(history, gradient)) return history;
    }
    return NULL;
}

bool follows_training(const History *history, const TensorPoint *point) {
    return point > history->points.items && is_training(point) && is_training(point - 1) &&
           !((point->flags | point[-1].flags) & SAVE_SKIPPED);
}

bool does_any_weight_change(const TensorSearch *search) {
    EACH_HISTORY(history, search->rank) {
        if (!is_weight(history) && history->role != TENSOR_BIAS) continue;
        EACH_POINT(point, history) {
            if (point->figures.change_max > 0) return true;
            if (point > history->points.items && fabs(point->figures.l2 - point[-1].figures.l2) > 0) return true;
        }
    }
    return false;
}

bool is_meant_to_learn(const TensorSearch *search, const History *weight, bool does_any_change) {
    if (weight->trained == TRAINED_NO) return false;
    if (!does_any_change) return true;
    const History *gradient = gradient_of(search, weight);
    TRY(gradient);
    const TensorPoint *last = &vec_last(&gradient->points), *latest = &vec_last(&weight->points);
    while (latest > weight->points.items && !is_training(latest)) latest--;
    // A layer that is frozen on the way has no later gradients.
    return last->step >= latest->step && zero_share(&last->figures) != 1;
}
