#include "analyze/input/requests.h"

// One loader may wrap another, whose requests are not more batches.
bool list_requests(Analysis *analysis, const Loop *loop, U32Vec *requests) {
    const Capture *capture = analysis->capture;
    const U32Vec *by_role = spans_by_role(analysis);
    TRY(by_role);
    bool is_awaited = by_role[ROLE_AWAITED_INPUT].count > 0;
    const U32Vec *all = &by_role[is_awaited ? ROLE_AWAITED_INPUT : ROLE_INPUT];
    for (size_t i = 0; i < all->count; i++) {
        uint32_t row = all->items[i];
        if (!is_awaited && span_track(capture, row) != loop->track) continue;
        if (requests->count && span_start(capture, row) < span_end(capture, vec_last(requests))) continue;
        TRY(vec_push(&analysis->arena, requests, row));
    }
    return true;
}
