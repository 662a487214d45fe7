// Sends a run folder to S3, while it is recorded and when it ends. services/s3_uploader.py does the work.
#pragma once

#include "record/run_folder.h"

#include <sys/types.h>

// Whether a run can be sent there, as far as that is known without asking S3.
bool check_destination(const char *uri, Error *error);

// Both do nothing if `uri` is NULL, and only warn of a failure. `recorder` is the process that started the upload.
void upload_start(const RunFolder *folder, const char *uri);
void upload_finish(const RunFolder *folder, const char *uri, pid_t recorder);

// Sends what is missing, and says where the run is. `recorder` is 0 if there is none.
bool upload_rest(const RunFolder *folder, const char *uri, pid_t recorder, Error *error);
