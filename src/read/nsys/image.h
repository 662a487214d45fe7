// The bytes of an export, in memory, whatever form the user's file has. SQLite is never given the user's path, so it
// can neither lock that file nor write a journal beside it.
#pragma once

#include "base/text.h"

typedef struct {
    unsigned char *bytes; // a private mapping, which may be changed
    size_t size;
    char damage[160]; // what was wrong with the compressed file, if anything
} Image;

bool is_sqlite_file(Str head);
// An .nsys-rep or a .qdrep.
bool is_nsys_report(Str head);

// Unpacks a compressed export, and has `nsys` export a report. What is costly to make is kept in the cache.
bool image_open(const char *path, Image *image, Error *error);
void image_close(Image *image);

// From the header at the start of `head`; 0 when it is not valid.
size_t sqlite_page_size(Str head);
uint64_t sqlite_declared_size(Str head);
