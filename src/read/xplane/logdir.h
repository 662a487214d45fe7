// Where TensorFlow and JAX put their profiles: LOGDIR/plugins/profile/RUN/HOST.xplane.pb.
#pragma once

#include "read/reader.h"

#define NO_PROFILE_ADVICE                                                                                              \
    "TensorFlow and JAX write a profile only when it is stopped, so usually stop() or stop_trace() was never called, " \
    "or the job ran out of memory while profiling; profile fewer steps"

// The host in the name of a profile, or an empty Str with NULL data for any other file's name.
Str host_in_name(Str path);

// Gives the part its rank among the hosts that saved with it, and its JSON twins as companions.
bool place_in_logdir(Arena *arena, Part *part);

// Whether the file or folder is one that a logdir has even when no profile was written.
bool is_sign_of_logdir(Str path);
