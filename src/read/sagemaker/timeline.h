// The timelines of SageMaker Debugger and of Horovod.
#pragma once

#include "read/chrome/import.h"
#include "read/sagemaker/names.h"

// Events go to tracks of the process `node`. The training loop's own share the thread "main".
bool import_timeline(Builder *builder, const Capture *trace, FileKind kind, Str node, int64_t shift);

// Whether a timeline's opening text is Horovod's.
bool is_horovod_timeline(Str head);

// The kind of file that a track of the capture came from.
FileKind file_kind_of_thread(Str thread);
