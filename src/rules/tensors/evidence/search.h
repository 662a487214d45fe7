// What the rules of saved tensors have in common: which tensors they look at, and how sure they have to be.
//
// Healthy training often meets SageMaker's conditions for these rules. So a rule says how much its evidence proves,
// and that decides whether it warns.
#pragma once

#include "analyze/tensors/histories.h"
#include "rules/core/findings.h"

#include <inttypes.h>

// A rule that lets the user choose its tensors has these as its first two parameters.
#define CHOICE_PARAMETERS                                                                                              \
    {"collection_names", .help = "look at the tensors of these collections", .kind = PARAMETER_TEXT},                  \
        PATTERN_PARAMETER("tensor_regex", "look at the tensors whose names match")
#define PATTERN_PARAMETER(name, text)                                                                                  \
    { name, .help = (text), .kind = PARAMETER_PATTERNS }
enum { COLLECTION_NAMES, TENSOR_REGEX, AFTER_CHOICE };
enum { NO_PARAMETER = MOST_PARAMETERS };

typedef enum {
    NO_FAULT,
    USUAL,    // in healthy jobs: no finding, unless the user has set a parameter of the rule, and then a warning
    INTENDED, // most likely: info, and a warning only for a tensor that the user chose
    DOUBTFUL, // info, and a warning if the user has set a parameter of the rule
    SURE,
    FATAL,
} Certainty;

typedef VEC(const History *) Histories;

typedef struct {
    RuleContext *context;
    Arena *arena;
    const double *parameters;
    const RankTensors *rank;
    bool is_running;
    bool is_chosen; // the user has named the tensors

    Certainty certainty; // of the gravest charge against this rank
    Finding finding;
    size_t charges; // as grave as that
} TensorSearch;

// Calls `judge` for each rank, and adds the gravest charge as the rule's one finding.
bool inquire(RuleContext *context, bool (*judge)(TensorSearch *search));

// Of equally grave charges, the first stands. Its evidence starts with the tensor, its layer and the step. The history
// may be NULL.
bool charge(TensorSearch *search, Certainty certainty, const History *history, const TensorPoint *point,
            Finding finding);

// The tensors that the user chose through these parameters, or else those that the rule takes by default.
bool choose(TensorSearch *search, size_t collections_parameter, size_t pattern_parameter,
            bool (*by_default)(const History *history), Histories *chosen);

// The same with CHOICE_PARAMETERS, and then `judge` for each tensor.
bool judge_chosen(TensorSearch *search, bool (*by_default)(const History *history),
                  bool (*judge)(TensorSearch *search, const History *history));

static inline const float *numbers_of(const TensorSearch *search, NumberRange range) {
    return search->rank->numbers + range.first;
}

typedef enum { FAILS, HOLDS, SAYS_NOTHING } CheckResult;

// The latest points of a tensor at which something holds.
typedef struct {
    const TensorPoint *first, *last; // NULL when it does not hold at the latest that says anything
    size_t count, total;             // of all that say anything
} Streak;

Streak latest_streak(const TensorSearch *search, const History *history,
                     CheckResult (*test)(const TensorSearch *search, const History *history, const TensorPoint *point));

// False where the start was not selected or not saved, or a job that is followed has left it behind.
bool has_always_held(const History *history, const Streak *streak);

// Long enough that neither a warm-up nor the end of a schedule explains it.
bool is_lasting(const TensorSearch *search, const Streak *streak);
