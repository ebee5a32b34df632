// Upper and lower case as in Python, where one letter may become several.
#pragma once

#include "text/jinja/str.h"

typedef enum {
    CASE_LOWER,
    CASE_UPPER,
    CASE_CAPITALIZED,
    CASE_PYTHON_TITLE, // a word begins after anything but a cased letter
    CASE_JINJA_TITLE,  // a word begins after a space, a hyphen or an opening bracket
} LetterCase;

Str str_change_case(Pass *pass, Str str, LetterCase wanted);
