#include "orchestrator/planner/cost/problem.h"

#include <math.h>

// The lengths of log-normal completions, whose deviation is about half their mean.
Lengths lengths_typical(double prompt, double mean, double limit, int32_t samples) {
    const double sigma = 0.5;
    mean = fmin(mean, limit);
    double longest = mean * exp(sigma * sqrt(2 * log(samples)) * 0.85 - sigma * sigma / 2);
    longest = fmin(fmax(longest, mean), limit);
    return (Lengths){prompt, mean, fmin(mean * mean * exp(sigma * sigma), mean * longest), longest};
}

const ReplicaSize *replica_size(const RoleProfile *profile, Mesh mesh) {
    for (int32_t i = 0; i < profile->size_count; i++)
        if (meshes_cut_alike(profile->sizes[i].mesh, mesh))
            return &profile->sizes[i];
    return NULL;
}

const ReplicaSize *replica_memory(const RoleProfile *profile, Mesh mesh, bool gathers) {
    const ReplicaSize *size = replica_size(profile, mesh);
    if (!size || !mesh.partitioned)
        return size;
    return (gathers ? profile->gathering : profile->beside_sampler) + (size - profile->sizes);
}

void problem_free(Problem *problem) {
    cluster_free(&problem->cluster);
    placement_free(&problem->plain);
}

bool problem_allows(const Problem *problem, Role role, Mesh mesh) {
    const RoleProfile *profile = &problem->roles[role];
    int32_t cp = mesh_cp(mesh);
    if (mesh.partitioned ? !profile->may_shard || mesh.dp == 1 : profile->must_shard && mesh.dp > 1)
        return false;
    if (mesh.dp % cp != 0 || (profile->fixed_cp ? cp != profile->fixed_cp : cp > 1 && cp > profile->most_cp))
        return false;
    return profile->keeps_size ? meshes_cut_alike(mesh, problem->plain.pools[role].mesh)
                               : replica_size(profile, mesh) != NULL;
}
