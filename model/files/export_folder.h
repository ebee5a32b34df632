// The folder of an export: which ones it may replace, and how it appears whole or not at all.
#pragma once

#include "model/files/source.h"

// The trained adapters lie under this stem while an export is made from them.
#define STORED_ADAPTERS_STEM "adapters.partial"

// Refuses a `folder` that an export will not replace: the source's own, or one that holds something
// other than a model. A job can so find out before it trains.
bool model_export_check(const ModelSource *source, const char *folder, Error *error);
// Refuses a `folder` that holds anything that no export writes, and so may be another model's.
bool model_export_check_contents(const char *folder, Error *error);

// Keeps other exports away from `folder`, whose partial folder they would share. A failure leaves no lock.
bool export_folder_lock(DiskFile *lock, const char *folder, Error *error);
void export_folder_unlock(DiskFile *lock);

// Where the files are written. The caller frees the path.
char *export_folder_partial(const char *folder);
// Makes that, after tidying up what an interrupted export has left.
bool export_folder_begin(const char *folder, Error *error);
// Puts it in the place of `folder`. What that held stays in it, unless an export writes such a file.
bool export_folder_commit(const char *folder, Error *error);
// After a failure, once nobody writes any more.
void export_folder_abandon(const char *folder);
