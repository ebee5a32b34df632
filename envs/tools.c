#include "envs/tools.h"

const char *const tool_type_names[] = {"python", "environment", "program", NULL};
