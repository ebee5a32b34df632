// The inside of an environment worker.
#pragma once

// Answers a rank's messages with the built-in rewards, until the socket closes. Returns an exit status.
int env_serve(int socket);
