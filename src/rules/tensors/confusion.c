#include "rules/tensors/evidence/classes.h"

enum { CATEGORY_NO, LABELS, PREDICTIONS, LABELS_COLLECTION, PREDICTIONS_COLLECTION, MIN_DIAG, MAX_OFF_DIAG };
enum { ENOUGH_SAMPLES = 500, FEWEST_OF_A_CLASS = 10 };
// A model that is only starting also gives one answer to everything.
enum { SETTLED_STEPS = 100, SETTLED_LIVE_STEPS = 1000 };
#define ALMOST_ALL 0.95

typedef struct {
    size_t label, taken_for;
    double right, wrong; // the shares of the label's samples that were taken for itself and for `taken_for`
} ConfusedPair;

static ConfusedPair mixup_of(const ClassTally *tally, size_t label) {
    ConfusedPair mixup = {label, !label, share_taken_for(tally, label, label), 0};
    for (size_t other = 0; other < tally->classes; other++)
        if (other != label && share_taken_for(tally, label, other) > mixup.wrong)
            mixup.taken_for = other, mixup.wrong = share_taken_for(tally, label, other);
    return mixup;
}

static Certainty weigh(const TensorSearch *search, const ClassTally *tally, const ConfusedPair *mixup) {
    if (mixup->wrong <= mixup->right) return USUAL;
    bool is_settled = tally->last->step >= (search->is_running ? SETTLED_LIVE_STEPS : SETTLED_STEPS);
    bool is_notable = tally->counts[mixup->label] * 2 * tally->classes >= tally->samples;
    return is_settled && is_mostly_right(tally) && is_notable && mixup->wrong >= ALMOST_ALL ? SURE : DOUBTFUL;
}

static bool judge_matrix(TensorSearch *search, const ClassTally *tally) {
    ConfusedPair worst = {.right = INFINITY};
    for (size_t label = 0; label < tally->classes && !((double)label >= search->parameters[CATEGORY_NO]); label++) {
        if (tally->counts[label] < FEWEST_OF_A_CLASS) continue;
        ConfusedPair mixup = mixup_of(tally, label);
        bool is_beyond = mixup.right < search->parameters[MIN_DIAG] || mixup.wrong > search->parameters[MAX_OFF_DIAG];
        if (is_beyond && mixup.right - mixup.wrong < worst.right - worst.wrong) worst = mixup;
    }
    return isinf(worst.right) ||
           charge(
               search, weigh(search, tally, &worst), tally->labels, tally->last,
               (Finding){
                   .summary = text_format(search->arena,
                                          "Of the latest %zu samples of class %zu, %.0f%% are predicted rightly and "
                                          "%.0f%% are taken for class %zu",
                                          tally->counts[worst.label], worst.label, 100 * worst.right, 100 * worst.wrong,
                                          worst.taken_for),
                   .action =
                       "If more training does not separate the two classes, check their labels and their preprocessing",
                   .reason = "the mean loss hides which classes the model cannot tell apart",
                   .evidence = {{"class", count_of(worst.label)},
                                {"taken_for", count_of(worst.taken_for)},
                                {"diagonal", real(worst.right)},
                                {"off_diagonal", real(worst.wrong)}}});
}

static bool judge(TensorSearch *search) {
    Histories labels = {0}, predictions = {0};
    TRY(choose(search, LABELS_COLLECTION, LABELS, is_labels, &labels) &&
        choose(search, PREDICTIONS_COLLECTION, PREDICTIONS, is_predictions, &predictions));
    for (size_t i = 0; i < labels.count && predictions.count; i++) {
        ClassTally tally;
        TRY(tally_classes(search, labels.items[i], predictions_for(labels.items[i], &predictions), ENOUGH_SAMPLES,
                          &tally));
        if (tally.samples) TRY(judge_matrix(search, &tally));
    }
    return true;
}

static bool check(RuleContext *context) { return inquire(context, judge); }

const Rule confusion_rule = {
    .name = "Confusion",
    .help = "the model takes one class for another",
    .view = "tensors",
    .needs_no_ranks = true,
    .parameters = {{"category_no", NAN, 2, MOST_CLASSES, "judge only so many classes, from 0"},
                   PATTERN_PARAMETER("labels", "the labels, by name"),
                   PATTERN_PARAMETER("predictions", "the predictions, by name"),
                   {"labels_collection", .help = "the labels, by collection", .kind = PARAMETER_TEXT},
                   {"predictions_collection", .help = "the predictions, by collection", .kind = PARAMETER_TEXT},
                   {"min_diag", 0.9, 0, 1, "fire when a lower share of a class is predicted rightly"},
                   {"max_off_diag", 0.1, 0, 1, "fire when a higher share of a class is mistaken for one other"}},
    .check = check};
