// A simulated rank's environment workers. Their replies follow from the calls, and come in any order.
#pragma once

// For a SimRank whose environments have a letter.
void environments_hear(void *context); // which is a SimRank
