// Jinja's grammar of statements.
#pragma once

#include "text/jinja/parser.h"

Statement *parse_template(Parser *parser);
