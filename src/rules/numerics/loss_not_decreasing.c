#include "rules/numerics/losses.h"

enum { USE_LOSSES_COLLECTION = AFTER_CHOICE, NUM_STEPS, DIFF_PERCENT, INCREASE_THRESHOLD_PERCENT, MODE };
// A running job may still be warming up.
enum { FEWEST_POINTS = 6, FEWEST_STEPS = 30, FEWEST_LIVE_STEPS = 200 };
// In standard errors: what noise can explain.
#define NOISE_MARGIN 2.5
// If the noise could hide a fall of this share, nothing is sure.
#define HIDDEN_FALL 0.2

typedef struct {
    Certainty certainty;
    const Point *since;
    double before, after;
    bool has_course; // there were enough steps to judge
} Course;

static bool has_fallen(const Inquiry *inquiry, double before, double after, double margin) {
    return before - after > fmax(fabs(before) * inquiry->parameters[DIFF_PERCENT] / 100, margin);
}

// The last quarter against the start, which is tried at several lengths as a loss may fall at once or slowly.
static Course judge_whole_course(const Inquiry *inquiry, const Curve *curve) {
    size_t count = curve->points.count, tail = (count + 3) / 4;
    double after = curve_mean(curve, count - tail, count), margin = 0, noise = curve_noise(curve, count / 2, count);
    size_t heads[] = {1, (count + 7) / 8, count / 2};
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        margin = NOISE_MARGIN * noise * sqrt(1 / (double)heads[i] + 1 / (double)tail);
        double before = curve_mean(curve, 0, heads[i]);
        // Half of a loss that rose and came back is above its end, and it has still learnt nothing.
        if (has_fallen(inquiry, before, after, margin) && after < curve_mean(curve, 0, heads[1]) + margin)
            return (Course){0};
    }
    Course course = {DOUBTFUL, curve->points.items[0], curve_mean(curve, 0, heads[1]), after};
    bool has_risen = after - course.before >
                     fmax(fabs(course.before) * inquiry->parameters[INCREASE_THRESHOLD_PERCENT] / 100, margin);
    bool is_long =
        count >= FEWEST_POINTS && curve_steps(curve) >= (inquiry->is_running ? FEWEST_LIVE_STEPS : FEWEST_STEPS);
    if (!is_long || !has_its_start(curve))
        course.certainty = USUAL;
    else if (has_risen || course.before - after + margin < HIDDEN_FALL * fabs(course.before))
        course.certainty = SURE;
    return course;
}

// The latest `num_steps` against as many points before them. Every loss levels out in the end.
static Course judge_latest_steps(const Inquiry *inquiry, const Curve *curve) {
    size_t count = curve->points.count, first = count - 1;
    double last_step = (double)curve->points.items[first]->mode_step;
    while (first > 1 && last_step - (double)curve->points.items[first - 1]->mode_step < inquiry->parameters[NUM_STEPS])
        first--;
    size_t earlier = first - min_size(first, count - first);
    Course course = {USUAL, curve->points.items[first - 1], curve_mean(curve, earlier, first),
                     curve_mean(curve, first, count)};
    return has_fallen(inquiry, course.before, course.after, 0) ? (Course){0} : course;
}

static bool follow(Inquiry *inquiry, const History *loss, Course *course) {
    TensorMode mode = (TensorMode)inquiry->parameters[MODE];
    Curve curve;
    TRY(trace_curve(inquiry, loss, mode ? mode : MODE_TRAIN, &curve));
    *course = (Course){0};
    if (curve.points.count < 2 || (double)curve_steps(&curve) < inquiry->parameters[NUM_STEPS]) return true;
    *course = judge_whole_course(inquiry, &curve);
    if (!course->certainty) *course = judge_latest_steps(inquiry, &curve);
    course->has_course = true;
    return true;
}

static bool list_losses(Inquiry *inquiry, Histories *losses) {
    TRY(choose(inquiry, COLLECTION_NAMES, TENSOR_REGEX, is_loss, losses));
    size_t named = inquiry->is_chosen ? losses->count : 0;
    if (inquiry->parameters[USE_LOSSES_COLLECTION] == 0) return losses->count = named, true;
    EACH_HISTORY(history, inquiry->rank) {
        bool is_missing = inquiry->is_chosen && is_loss(history);
        for (size_t i = 0; i < named; i++) is_missing &= losses->items[i] != history;
        if (is_missing) TRY(vec_push(inquiry->arena, losses, history));
    }
    return true;
}

static bool judge(Inquiry *inquiry) {
    Histories losses = {0};
    TRY(list_losses(inquiry, &losses));
    Course *courses = arena_new(inquiry->arena, Course, losses.count);
    TRY(courses);
    // Of several losses, such as a GAN's, one may fall at the cost of another.
    Certainty most = SURE;
    for (size_t i = 0; i < losses.count; i++) {
        TRY(follow(inquiry, losses.items[i], &courses[i]));
        if (courses[i].has_course && courses[i].certainty < DOUBTFUL) most = DOUBTFUL;
    }
    for (size_t i = 0; i < losses.count; i++) {
        const Course *course = &courses[i];
        if (!course->certainty) continue;
        TRY(charge(
            inquiry, course->certainty < most ? course->certainty : most, losses.items[i], course->since,
            (Finding){
                .summary =
                    text_format(inquiry->arena, "The loss %s has not fallen since step %" PRId64 ": from %.4g to %.4g",
                                losses.items[i]->name, course->since->step, course->before, course->after),
                .action =
                    "Try a learning rate ten times lower or higher, and check that the labels belong to their inputs",
                .reason = "steps that do not lower the loss are wasted, however fast they are",
                .evidence = {{"loss_before", real(course->before)}, {"loss", real(course->after)}}}));
    }
    return true;
}

static bool check(Case *facts) { return inquire(facts, judge); }

const Rule loss_not_decreasing_rule = {
    .name = "LossNotDecreasing",
    .help = "the loss does not fall",
    .view = "tensors",
    .needs_no_ranks = true,
    .parameters = {CHOICE_PARAMETERS,
                   {"use_losses_collection", 1, 0, 1, "look at the losses too"},
                   {"num_steps", 10, 1, 1e15, "the loss has so many steps to fall"},
                   {"diff_percent", 0.1, 0, 100, "by at least this percentage"},
                   {"increase_threshold_percent", 5, 0, 1e30, "a loss that rises by more has diverged"},
                   {"mode", 0, 0, MODE_GLOBAL, "the steps to look at", "None train eval predict global"}},
    .check = check};
