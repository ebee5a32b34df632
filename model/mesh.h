// A mesh is a grid of devices with named axes. Its members are numbered with the first axis fastest.
// mesh_box in box.h gives a member's part of a tensor.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// AXIS_DP stays last, so that the members of a replica are neighbours.
typedef enum { AXIS_NONE, AXIS_TP, AXIS_DP, MESH_AXES } MeshAxis;

typedef struct {
    union {
        struct {
            int32_t tp, dp;
        };
        int32_t sizes[MESH_AXES - 1]; // one that is left 0 counts as 1
    };
    bool partitioned; // replicas divide each shard's rows among them, as ZeRO does with optimizer state
    // Context parallelism, which cuts no tensor: so many neighbouring replicas share the slices of a long
    // micro-batch. It divides dp, and 0 counts as 1.
    int32_t cp;
} Mesh;

#define ONE_DEVICE ((Mesh){.tp = 1, .dp = 1})

static inline int32_t mesh_size(Mesh mesh, MeshAxis axis) {
    return axis == AXIS_NONE || mesh.sizes[axis - 1] == 0 ? 1 : mesh.sizes[axis - 1];
}

static inline int32_t mesh_cp(Mesh mesh) {
    return mesh.cp > 0 ? mesh.cp : 1;
}

static inline Mesh mesh_partitioned(Mesh mesh, bool partitioned) {
    mesh.partitioned = partitioned;
    return mesh;
}

// From a member to the next along an axis.
static inline int32_t mesh_stride(Mesh mesh, MeshAxis axis) {
    int32_t stride = 1;
    for (MeshAxis faster = AXIS_TP; faster < axis; faster++)
        stride *= mesh_size(mesh, faster);
    return stride;
}

static inline int32_t mesh_members(Mesh mesh) {
    return mesh_stride(mesh, MESH_AXES);
}

static inline int32_t mesh_coordinate(Mesh mesh, int32_t member, MeshAxis axis) {
    return member / mesh_stride(mesh, axis) % mesh_size(mesh, axis);
}

// The member that differs from this one only in its coordinate along an axis.
static inline int32_t mesh_peer(Mesh mesh, int32_t member, MeshAxis axis, int32_t coordinate) {
    return member + (coordinate - mesh_coordinate(mesh, member, axis)) * mesh_stride(mesh, axis);
}

// The members of one replica, and which of them this one is.
static inline int32_t mesh_shards(Mesh mesh) {
    return mesh_stride(mesh, AXIS_DP);
}

static inline int32_t mesh_shard(Mesh mesh, int32_t member) {
    return member % mesh_shards(mesh);
}

// Whether they cut a model into the same shards, however many replicas they have.
static inline bool meshes_cut_alike(Mesh a, Mesh b) {
    for (MeshAxis axis = AXIS_TP; axis < AXIS_DP; axis++)
        if (mesh_size(a, axis) != mesh_size(b, axis))
            return false;
    return true;
}

static inline bool meshes_equal(Mesh a, Mesh b) {
    return meshes_cut_alike(a, b) && a.dp == b.dp && a.partitioned == b.partitioned;
}
