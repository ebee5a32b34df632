#pragma once

#include "reshard/placement.h"
