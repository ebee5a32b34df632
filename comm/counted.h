// A view of a group that counts the bytes that it sends. A group that serves several purposes has a view for
// each.
#pragma once

#include "comm/group.h"

// Each is a metric.
typedef enum { PURPOSE_TP, PURPOSE_GRADIENT, PURPOSE_COUNT } Purpose;

// Closing the view leaves the group open.
Group *counted_open(Group *group, Purpose purpose);
// Adds what it has sent since the last call to its purpose's entry.
void counted_collect(Group *view, int64_t sent_bytes[PURPOSE_COUNT]);
