// A capture laid out for the timeline. Each thread or stream is a band of lanes, and nothing in a lane overlaps, so a
// stretch of any length is summed up by two searches.
#pragma once

#include "analyze/core/analysis.h"

typedef struct {
    int64_t start;
    int64_t busy; // the summed length of the lane's pieces, up to and with this one
    uint32_t row; // a span, a step or a cause, as the band says
} Piece;

typedef VEC(Piece) Lane;

typedef enum { BAND_STEPS, BAND_BUDGET, BAND_SPANS } BandKind;

typedef struct {
    BandKind kind;
    uint32_t track;
    VEC(Lane) lanes;
} Band;

// A span that is nested deeper than this is left out.
enum { MOST_LANES = 1000 };

// It holds no pointer into the capture.
typedef struct {
    Arena arena;
    VEC(Band) bands; // in the order in which they are shown
    uint32_t *band_of_track;
    uint16_t *lane_of_span;
} TimelineLayout;

bool lay_out_timeline(Analysis *analysis, TimelineLayout *layout);

static inline int64_t busy_before(const Lane *lane, size_t index) { return index ? lane->items[index - 1].busy : 0; }

static inline Interval piece_time(const Lane *lane, size_t index) {
    const Piece *piece = &lane->items[index];
    return (Interval){piece->start, piece->start + (piece->busy - busy_before(lane, index))};
}

// The first piece from `from` on that starts at `time` or later; the count if there is none.
size_t first_starting_at(const Lane *lane, size_t from, int64_t time);

// The piece that holds the middle of the busy time of pieces `first` up to `end`.
size_t typical_piece(const Lane *lane, size_t first, size_t end);
