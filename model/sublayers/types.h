// Each of these is one file in this folder.
#pragma once

#include "model/sublayer.h"

extern const SublayerType attention_sublayer, mlp_sublayer;
