// What the timeline's answers share. A band's id is "MEMBER.BAND".
#pragma once

#include "pages/ask.h"

// A capture that is acquired, with its layout.
typedef struct {
    Member *member;
    const Capture *capture;
    const Sheet *sheet;
    size_t index; // among the run's members
} Board;

bool board_of(Ask *ask, Member *member, Board *board);

// Acquires the capture that a band's id names. On success the caller releases board->member.
bool open_band(Ask *ask, Str id, Board *board, const Band **band, Error *error);

void put_band_id(Json *json, const char *key, const Board *board, size_t band);

// The members of an object: where a span is drawn.
void put_place(Json *json, const Board *board, uint32_t row);

// An array: the band, lane, time and id of a launch, then those of its work.
void put_arrow(Json *json, const Board *board, uint32_t work);
