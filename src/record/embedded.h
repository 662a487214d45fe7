// The agent's files, which the build puts into the executable so that it needs nothing beside it.
#pragma once

typedef struct {
    const char *name; // within the agent's folder; NULL ends the list
    const char *start, *end;
} EmbeddedFile;

extern const EmbeddedFile agent_files[];
