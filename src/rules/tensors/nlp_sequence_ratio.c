#include "rules/tensors/evidence/search.h"

enum { PATTERN, TOKEN_VALUES, TOKEN_THRESHOLDS_PERCENT };
// Ids of segments and masks are mostly 0 or 1 by design.
enum { SMALLEST_VOCABULARY = 8 };
// Padding to the longest of a batch often fills a little over half of it.
#define MOSTLY (2.0 / 3)

static bool is_token_input(const History *history) {
    const TensorPoint *last = &vec_last(&history->points);
    bool is_input = history->role == TENSOR_LAYER_INPUT && history->layer_kind == LAYER_EMBEDDING;
    return is_input && dimension_count(last) == 2 && last->figures.max >= SMALLEST_VOCABULARY - 1;
}

// NAN when no tokens were saved.
static double share_of_token(const TensorSearch *search, const History *history, double token) {
    double found = 0, total = 0;
    EACH_POINT(point, history) {
        const TensorFigures *figures = &point->figures;
        if (token == 0 && figures->zeros != UNKNOWN && figures->elements > 0) {
            found += (double)figures->zeros;
            total += (double)figures->elements;
            continue;
        }
        for (size_t i = 0; i < figures->ids.count; i++) found += numbers_of(search, figures->ids)[i] == token;
        total += figures->ids.count;
    }
    return found / total;
}

static bool judge_input(TensorSearch *search, const History *history) {
    const char *const *texts = search->context->texts;
    Str tokens = str(texts[TOKEN_VALUES] ? texts[TOKEN_VALUES] : "0"),
        thresholds = str(texts[TOKEN_THRESHOLDS_PERCENT]);
    for (double threshold = search->parameters[TOKEN_THRESHOLDS_PERCENT]; tokens.length;) {
        if (thresholds.length) threshold = parse_real(str_trim(str_take(&thresholds, ',')));
        double token = parse_real(str_trim(str_take(&tokens, ','))), share = share_of_token(search, history, token);
        if (!(100 * share > threshold)) continue;
        return charge(
            search, share > MOSTLY ? SURE : DOUBTFUL, history, &vec_last(&history->points),
            (Finding){
                .summary = text_format(search->arena, "%.0f%% of the saved tokens of %s are token %.0f", 100 * share,
                                       history->name, token),
                .action =
                    "Batch sequences of like length or pack them; if it stands for unknown words, check the tokenizer",
                .reason = "padding and unknown tokens take time and teach nothing",
                .evidence = {{"token", real(token)}, {"share", real(share)}}});
    }
    return true;
}

static bool judge(TensorSearch *search) {
    Histories inputs = {0};
    TRY(choose(search, NO_PARAMETER, PATTERN, is_token_input, &inputs));
    for (size_t i = 0; i < inputs.count; i++) TRY(judge_input(search, inputs.items[i]));
    return true;
}

static bool check(RuleContext *context) { return inquire(context, judge); }

const Rule nlp_sequence_ratio_rule = {
    .name = "NLPSequenceRatio",
    .help = "one token, such as padding, fills most of the input",
    .view = "tensors",
    .needs_no_ranks = true,
    .parameters = {PATTERN_PARAMETER("tensor_regex", "the tokens, by name"),
                   {"token_values", 0, 0, 0x1p24, "the ids to count", .kind = PARAMETER_NUMBERS},
                   {"token_thresholds_percent", 50, 0, 100, "fire above this percentage, for each id in turn",
                    .kind = PARAMETER_NUMBERS}},
    .check = check};
