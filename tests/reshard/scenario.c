#include "tests/reshard/scenario.h"

#include "base/memory.h"
#include "base/random.h"
#include "model/architecture.h"

static int32_t between(uint64_t *state, int32_t least, int32_t most) {
    *state = random_at(*state, 0);
    return least + (int32_t)random_below(*state, (uint64_t)most - (uint64_t)least + 1);
}

// Odd sizes make shards uneven, and few heads or vocabulary blocks leave some empty.
static ParamTable random_table(uint64_t *state) {
    ModelConfig config = {0};
    config.layers = between(state, 1, 3);
    config.hidden = between(state, 17, 40);
    config.ffn = between(state, 20, 90);
    config.vocab = between(state, 50, 600);
    config.kv_heads = between(state, 1, 4);
    config.heads = config.kv_heads * between(state, 1, 3);
    config.head_dim = 2 * between(state, 1, 4);
    config.qkv_bias = between(state, 0, 1);
    config.qk_norm = between(state, 0, 1);
    config.tied = between(state, 0, 1);
    return param_table_create(&config);
}

static Placed random_placed(uint64_t *state, int32_t *order, int32_t devices, Dtype dtype) {
    Mesh mesh = {.tp = between(state, 1, devices)};
    mesh.tp = between(state, 1, mesh.tp); // leaves room for replicas more often
    mesh.dp = between(state, 1, devices / mesh.tp);
    mesh.partitioned = between(state, 0, 2) == 0;
    bool shuffled = between(state, 0, 2) > 0;
    for (int32_t i = 0; i < devices; i++) {
        int32_t other = shuffled ? between(state, 0, i) : i;
        order[i] = order[other];
        order[other] = i;
    }
    return (Placed){mesh, order, dtype};
}

Scenario *scenario_create(uint64_t seed) {
    Scenario *scenario = NEW(Scenario, 1);
    scenario->table = random_table(&seed);
    int32_t devices = between(&seed, 1, MAX_DEVICES), hosts = between(&seed, 1, 5);
    for (int32_t device = 0; device < devices; device++)
        scenario->hosts[device] = 7 * between(&seed, 1, hosts);
    scenario->topology = (Topology){devices, scenario->hosts};
    int32_t narrow_ends = between(&seed, 0, 2);
    scenario->from =
        random_placed(&seed, scenario->from_devices, devices, narrow_ends == 2 ? DTYPE_BF16 : DTYPE_F32);
    scenario->to = random_placed(&seed, scenario->to_devices, devices, narrow_ends ? DTYPE_BF16 : DTYPE_F32);
    scenario->bucket_bytes = (size_t)100 << between(&seed, 0, 10); // from less than a row to a whole block
    scenario->plan = plan_create(&scenario->table, scenario->from, scenario->to, scenario->topology,
                                 scenario->bucket_bytes);
    return scenario;
}

void scenario_free(Scenario *scenario) {
    plan_free(scenario->plan);
    param_table_free(&scenario->table);
    free(scenario);
}

int32_t placed_member(Placed placed, int32_t device) {
    for (int32_t member = 0; member < mesh_members(placed.mesh); member++)
        if (placed.devices[member] == device)
            return member;
    return -1;
}
