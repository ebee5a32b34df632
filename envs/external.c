#include "envs/external.h"

const char *const reward_style_names[] = {"auto", "verl", "trl", "openrlhf", NULL};
