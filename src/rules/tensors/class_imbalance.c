#include "rules/tensors/evidence/classes.h"

enum { THRESHOLD_IMBALANCE, THRESHOLD_MISPREDICTION, SAMPLES, ARGMAX, LABELS_REGEX, PREDICTIONS_REGEX };
// Among more classes than this, a few are rare in any real data.
enum { FEW_CLASSES = 20 };
enum { MOST_SAMPLES = 100000, FEWEST_OF_A_CLASS = 10 };

// Pixels and tokens are never in balance. Tokens are told by there being as many labels as an embedding had inputs.
static bool labels_whole_samples(const TensorSearch *search, const ClassTally *tally) {
    const TensorPoint *labels = tally->last;
    EACH_HISTORY(history, search->rank) {
        const TensorPoint *last = &vec_last(&history->points);
        bool is_input = history->role == TENSOR_MODEL_INPUT || history->role == TENSOR_LAYER_INPUT;
        if (is_input && is_whole_dtype(last->dtype) && last->figures.elements == labels->figures.elements) return false;
    }
    return dimension_count(labels) < 2 || dimension_size(labels, 0) >= labels->figures.ids.count;
}

// A GAN gives its real and its made samples to the loss in turn, so one tensor's labels are not those of the data.
static bool has_one_class_to_a_batch(const TensorSearch *search, const History *labels) {
    bool has_batch = false;
    EACH_POINT(point, labels) {
        for (size_t i = 1; i < point->figures.ids.count; i++) {
            const float *ids = numbers_of(search, point->figures.ids);
            if (ids[i] != ids[0]) return false;
            has_batch = true;
        }
    }
    return has_batch;
}

static bool judge_balance(TensorSearch *search, const ClassTally *tally) {
    size_t most = 0, least = 0, present = 0;
    for (size_t label = 0; label < tally->classes; label++) {
        if (!tally->counts[label]) continue;
        if (!present++ || tally->counts[label] < tally->counts[least]) least = label;
        if (tally->counts[label] > tally->counts[most]) most = label;
    }
    double ratio = (double)tally->counts[most] / (double)tally->counts[least];
    if (ratio <= search->parameters[THRESHOLD_IMBALANCE]) return true;
    return charge(
        search, tally->classes <= FEW_CLASSES && labels_whole_samples(search, tally) ? SURE : USUAL, tally->labels,
        tally->last,
        (Finding){.summary =
                      text_format(search->arena, "Of %zu saved labels, %zu are of class %zu and only %zu of class %zu",
                                  tally->samples, tally->counts[most], most, tally->counts[least], least),
                  .action = "Weight the loss by class if it is not weighted yet, or sample the rare classes more often",
                  .reason = "a model can reach a low loss while it ignores a rare class",
                  .evidence = {{"ratio", real(ratio)},
                               {"largest_class", count_of(most)},
                               {"smallest_class", count_of(least)},
                               {"samples", count_of(tally->samples)}}});
}

static bool judge_errors(TensorSearch *search, const ClassTally *tally) {
    size_t worst = 0;
    double worst_rate = 0;
    for (size_t label = 0; label < tally->classes; label++) {
        if (tally->counts[label] < FEWEST_OF_A_CLASS || 1 - share_taken_for(tally, label, label) <= worst_rate)
            continue;
        worst = label;
        worst_rate = 1 - share_taken_for(tally, label, label);
    }
    return worst_rate <= search->parameters[THRESHOLD_MISPREDICTION] ||
           charge(search, is_mostly_right(tally) ? DOUBTFUL : USUAL, tally->labels, tally->last,
                  (Finding){.summary = text_format(
                                search->arena, "%.0f%% of the latest %zu samples of class %zu are predicted wrongly",
                                100 * worst_rate, tally->counts[worst], worst),
                            .action = "Check that class's labels, and give it more samples or more weight",
                            .reason = "the mean loss hides a class that the model does not learn",
                            .evidence = {{"class", count_of(worst)}, {"error_rate", real(worst_rate)}}});
}

static bool judge(TensorSearch *search) {
    Histories labels = {0}, predictions = {0};
    TRY(choose(search, NO_PARAMETER, LABELS_REGEX, is_labels, &labels));
    bool are_chosen = search->is_chosen;
    TRY(choose(search, NO_PARAMETER, PREDICTIONS_REGEX, is_predictions, &predictions));
    size_t enough = (size_t)search->parameters[SAMPLES];
    for (size_t i = 0; i < labels.count && !search->certainty; i++) {
        if (!are_chosen && has_one_class_to_a_batch(search, labels.items[i])) continue;
        ClassTally tally;
        TRY(tally_classes(search, labels.items[i], NULL, enough > MOST_SAMPLES ? enough : MOST_SAMPLES, &tally));
        if (tally.samples >= enough) TRY(judge_balance(search, &tally));
        const History *guesses = predictions_for(labels.items[i], &predictions);
        if (search->certainty || !guesses) continue;
        TRY(tally_classes(search, labels.items[i], guesses, enough, &tally));
        if (tally.samples >= enough) TRY(judge_errors(search, &tally));
    }
    return true;
}

static bool check(RuleContext *context) { return inquire(context, judge); }

const Rule class_imbalance_rule = {
    .name = "ClassImbalance",
    .help = "one class is far rarer than another, or is mostly predicted wrongly",
    .view = "tensors",
    .needs_no_ranks = true,
    .parameters = {{"threshold_imbalance", 10, 1, 1e30, "fire above this ratio of the largest class to the smallest"},
                   {"threshold_misprediction", 0.7, 0, 1, "fire above this error rate of a class"},
                   {"samples", 500, 1, 1e9, "judge only from this many labels"},
                   {"argmax", 0, 0, 1, "ignored: scores are recognised by their shape"},
                   PATTERN_PARAMETER("labels_regex", "the labels, by name"),
                   PATTERN_PARAMETER("predictions_regex", "the predictions, by name")},
    .check = check};
