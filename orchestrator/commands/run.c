#include "orchestrator/commands/commands.h"

#include "comm/world.h"
#include "orchestrator/operator/operator.h"
#include "orchestrator/rank.h"
#include "orchestrator/supervisor/notes.h"
#include "orchestrator/supervisor/supervisor.h"

int command_run(int argc, char **argv) {
    if (!world_is_launched())
        return supervisor_run(argv[2], argv + 3, argc - 3);
    operator_hold_signal();
    notes_open();
    return rank_run(argv[2], argv + 3, argc - 3);
}
