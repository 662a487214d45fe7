#include "read/sagemaker/steps.h"

#include <inttypes.h>

int64_t start_of_step(const Capture *capture, int64_t number) {
    for (uint32_t row = 0; row < span_count(capture); row++) {
        const Label *label = span_label(capture, row);
        if (label->role == ROLE_STEP && (number == UNKNOWN || label->number == number)) return span_start(capture, row);
    }
    return UNKNOWN;
}

bool tie_requests_to_loaders(Builder *builder) {
    Capture *capture = builder->capture;
    int64_t workers = UNKNOWN;
    for (uint32_t row = 0; row < span_count(capture); row++) {
        Label label = *span_label(capture, row);
        if (label.role == ROLE_INPUT_START) workers = label.number;
        if (label.role == ROLE_WORKER_LIFE && workers == UNKNOWN) workers = SOME_WORKERS;
        if (label.role != ROLE_INPUT || workers == UNKNOWN) continue;
        label.number = workers;
        TRY(builder_label(builder, label, &capture->spans.label.items[row]));
    }
    return true;
}

typedef struct {
    size_t steps, collectives;
    bool is_pytorch;
    Interval loading; // from the first request for a batch to the last
} StepCoverage;

static StepCoverage survey_spans(const Capture *capture) {
    StepCoverage survey = {.loading = {INT64_MAX, -INT64_MAX}};
    for (uint32_t row = 0; row < span_count(capture); row++) {
        const Label *label = span_label(capture, row);
        survey.steps += label->role == ROLE_STEP;
        survey.collectives += label->role == ROLE_COLLECTIVE && label->kind == KIND_ANNOTATION;
        survey.is_pytorch |= label->kind == KIND_ANNOTATION && (label->role == ROLE_FORWARD || is_input(label->role));
        if (label->role == ROLE_INPUT || label->role == ROLE_AWAITED_INPUT)
            survey.loading = (Interval){min_i64(survey.loading.start, span_start(capture, row)),
                                        max_i64(survey.loading.end, span_end(capture, row))};
    }
    for (size_t i = 0; i < capture->profiles.count; i++)
        survey.is_pytorch |= str_is(capture_text(capture, capture->profiles.items[i].phase), "forward");
    return survey;
}

// By default SageMaker profiles the loader in a single step.
static bool warn_of_unseen_loading(Builder *builder, const StepCoverage *survey) {
    const Capture *capture = builder->capture;
    if (survey->loading.start > survey->loading.end)
        return builder_note(builder, "has no data loader events, so any wait for data counts as unknown");
    size_t covered = 0;
    Interval numbers = {INT64_MAX, -INT64_MAX};
    int64_t before = UNKNOWN;
    for (uint32_t row = 0; row < span_count(capture); row++) {
        int64_t number = span_label(capture, row)->number;
        if (span_role(capture, row) != ROLE_STEP || number == UNKNOWN ||
            span_start(capture, row) >= survey->loading.end)
            continue;
        if (span_start(capture, row) <= survey->loading.start) {
            before = max_i64(before, number);
            continue;
        }
        covered++;
        numbers = (Interval){min_i64(numbers.start, number), max_i64(numbers.end, number)};
    }
    if (before != UNKNOWN) numbers = (Interval){before, max_i64(numbers.end, before)};
    covered += before != UNKNOWN;
    if (covered == 0 || 10 * (covered + 1) >= 9 * survey->steps) return true;
    return builder_note(builder,
                        "has data loader events for only %zu of %zu steps, and in the rest any wait for data counts as "
                        "unknown; --steps %" PRId64 ":%" PRId64 " gives the budget of those",
                        covered, survey->steps, numbers.start, add_capped(numbers.end, 1));
}

bool judge_detail(Builder *builder, bool warns) {
    Capture *capture = builder->capture;
    StepCoverage survey = survey_spans(capture);
    capture->facts.shows = (capture->facts.shows | SHOWS_TIMELINE) & ~(uint32_t)SHOWS_ALL_WORK;
    if (survey.steps && !survey.is_pytorch) capture->facts.shows |= SHOWS_STEP_ENDS;
    if (survey.steps) capture->facts.framework = survey.is_pytorch ? FRAMEWORK_TORCH : FRAMEWORK_TENSORFLOW;
    if (!warns) return true;
    if (survey.steps && survey.is_pytorch)
        TRY(builder_note(builder, "has PyTorch step markers that cover only the forward pass, and do not wait for the "
                                  "GPU. Each step is timed from its start to the next one's. The rest (backward, the "
                                  "optimizer and any other code) was not measured and counts as unknown"));
    if (survey.collectives)
        TRY(builder_note(
            builder,
            "does not show the compute that may overlap its collectives, so exposed communication is an upper bound"));
    return !survey.steps || warn_of_unseen_loading(builder, &survey);
}
