// Work on shared storage that all members of a group finish, or all give up.
#pragma once

#include "comm/group.h"

// Waits for all members. If any is not `ok`, all get false and the error of the first such member.
bool together_agree(Group *group, bool ok, Error *error);

// A folder with the first suffix is never whole. One with the second is whole, and was being
// replaced: it outlives its successor's arrival only if the process dies in between.
#define PARTIAL_SUFFIX ".partial"
#define REPLACED_SUFFIX ".replaced"

// Syncs the folder `partial`, and puts it in the place of `folder`. Whatever that held ends up in `partial`.
bool folder_replace(const char *partial, const char *folder, Error *error);
