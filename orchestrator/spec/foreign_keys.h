// What stands in Baton for the keys of verl and TRL.
#pragma once

// Advice for an unknown dotted key, or NULL if it is none of theirs.
const char *foreign_key_hint(const char *key);
