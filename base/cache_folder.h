// Where Baton keeps what it could make again.
#pragma once

// The folder for one kind of entry, which may not exist yet. The caller frees it.
char *cache_folder(const char *kind);
