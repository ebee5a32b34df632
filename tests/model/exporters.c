#include "tests/model/exporters.h"

#include "model/files/tensor_shares.h"
#include "tests/support/host_shards.h"

Exporters exporters_create(const ParamTable *table, Mesh mesh,
                           void (*fill)(Shards *master, const void *context), const void *context) {
    Exporters members = {0};
    for (int32_t member = 0; member < mesh_members(mesh); member++) {
        PUSH(&members, host_shards_create(table, mesh, member, DTYPE_F32));
        fill(&members.items[member], context);
    }
    return members;
}

void exporters_free(Exporters *members) {
    for (size_t i = 0; i < members->count; i++)
        host_shards_free(&members->items[i]);
    free(members->items);
}

bool exporters_export(const Exporters *members, ModelExport export, const char *folder, Error *error) {
    bool ok = true;
    for (ExportStage stage = 0; ok && stage < EXPORT_STAGES; stage++) {
        for (size_t i = 0; ok && i < members->count; i++) {
            export.master = &members->items[i];
            ok = model_export_stage(&export, stage, folder, error);
        }
    }
    if (!ok)
        export_folder_abandon(folder);
    return ok;
}

bool exporters_write(const Exporters *members, const TensorSet *set, Error *error) {
    int32_t count = (int32_t)members->count;
    bool ok = true;
    for (int32_t i = 0; ok && i < count; i++)
        ok = tensor_share_write(set, &members->items[i], error);
    for (int32_t i = 0; ok && i < count; i++)
        ok = tensor_shares_assemble(set, members->items[i].mesh, (FileOwner){i, count}, error);
    return ok;
}
