// Where a run puts what it will need again but should not hold meanwhile: a temporary file with no name, which goes
// when the process does. Any thread may call these.
#pragma once

#include "model/capture.h"

typedef struct Shelf Shelf;

// Something on the shelf. A zeroed one is empty.
typedef struct {
    const void *bytes; // when it had to stay in memory after all
    uint64_t offset;
    size_t size;
} Parcel;

// The file is made when it is first needed.
Shelf *shelf_new(void);
void shelf_free(Shelf *shelf);

// Leaves the parcel empty when there is no room.
void shelf_put_capture(Shelf *shelf, const Capture *capture, Parcel *parcel);
bool shelf_get_capture(const Shelf *shelf, Parcel parcel, Capture *capture);

// Fails only when memory runs out.
bool shelf_put(Shelf *shelf, const void *bytes, size_t size, Parcel *parcel);
// A copy in the arena, or NULL.
void *shelf_get(const Shelf *shelf, Parcel parcel, Arena *arena, Error *error);
