#include "rules/tensors/evidence/search.h"

enum { THRESHOLD_MEAN, THRESHOLD_SAMPLES, REGEX, CHANNEL };

static bool is_model_input(const History *history) { return history->role == TENSOR_MODEL_INPUT; }

static bool has_colours_in(const TensorPoint *point, size_t dimension) {
    int64_t size = dimension_size(point, dimension);
    return size == 1 || size == 3 || size == 4;
}

static bool holds_images(const TensorSearch *search, const TensorPoint *point) {
    return search->is_chosen ||
           (dimension_count(point) == 4 &&
            (has_colours_in(point, (size_t)search->parameters[CHANNEL]) || has_colours_in(point, 3)));
}

// Keras models often take plain pixels, and scale them in their first layer.
static bool model_scales_them(const TensorSearch *search, const TensorPoint *images) {
    EACH_HISTORY(history, search->rank) {
        if (history->role == TENSOR_LAYER_OUTPUT && str_has_any(str(history->name), "rescal normaliz")) return true;
    }
    return is_whole_dtype(images->dtype);
}

static bool judge_input(TensorSearch *search, const History *history) {
    double samples = 0, sum = 0;
    EACH_POINT(point, history) {
        if (!holds_images(search, point) || isnan(point->figures.mean)) continue;
        double batch = fmax((double)dimension_size(point, 0), 1);
        samples += batch;
        sum += batch * point->figures.mean;
    }
    double mean = sum / samples;
    if (samples < search->parameters[THRESHOLD_SAMPLES] || !(fabs(mean) > search->parameters[THRESHOLD_MEAN]))
        return true;
    const TensorPoint *last = &vec_last(&history->points);
    // Pixels from 0 to 1 are off centre too, and train well enough.
    bool is_scaled = !(largest_magnitude(&last->figures) > 1) || fabs(mean) < 0.5;
    return charge(search, is_scaled || model_scales_them(search, last) ? DOUBTFUL : SURE, history, last,
                  (Finding){.summary = text_format(search->arena, "The %.0f saved images of %s have a mean of %.3g",
                                                   samples, history->name, mean),
                            .action = "Subtract the data's mean from the images, and divide by its deviation",
                            .reason = "inputs that are off centre make training slower and less stable",
                            .evidence = {{"mean", real(mean)}, {"samples", real(samples)}}});
}

static bool judge(TensorSearch *search) {
    Histories inputs = {0};
    TRY(choose(search, NO_PARAMETER, REGEX, is_model_input, &inputs));
    for (size_t i = 0; i < inputs.count; i++) TRY(judge_input(search, inputs.items[i]));
    return true;
}

static bool check(RuleContext *context) { return inquire(context, judge); }

const Rule check_input_images_rule = {
    .name = "CheckInputImages",
    .help = "the input images are not normalised",
    .view = "tensors",
    .needs_no_ranks = true,
    .parameters = {{"threshold_mean", 0.2, 0, 1e30, "fire when the images' mean is further than this from 0"},
                   {"threshold_samples", 500, 1, 1e15, "judge only from this many images"},
                   PATTERN_PARAMETER("regex", "the images, by name"),
                   {"channel", 1, 0, 3, "the dimension of the colours, if it is not the last"}},
    .check = check};
