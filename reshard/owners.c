#include "reshard/owners.h"

static int by_box_host_device(const void *left, const void *right) {
    const Owner *a = left, *b = right;
    const int64_t differences[] = {a->box.row - b->box.row, a->box.col - b->box.col,
                                   (int64_t)a->host - b->host, a->device - b->device};
    for (size_t i = 0; i < LENGTH(differences); i++)
        if (differences[i])
            return differences[i] < 0 ? -1 : 1;
    return 0;
}

Ownership ownership_create(Placed placed, Topology topology, const Param *param) {
    int32_t members = mesh_members(placed.mesh), count = 0;
    Owner *all = NEW(Owner, members);
    for (int32_t member = 0; member < members; member++) {
        Box box = mesh_box(placed.mesh, member, param);
        if (box_size(box) > 0)
            all[count++] = (Owner){box, topology.hosts[placed.devices[member]], placed.devices[member]};
    }
    qsort(all, (size_t)count, sizeof *all, by_box_host_device);
    Ownership ownership = {all};
    for (int32_t first = 0, end = 0; first < count; first = end) {
        while (end < count && all[end].box.row == all[first].box.row &&
               all[end].box.col == all[first].box.col)
            end++;
        PUSH(&ownership.boxes, (Owners){&all[first], end - first});
    }
    return ownership;
}

void ownership_free(Ownership *ownership) {
    free(ownership->all);
    free(ownership->boxes.items);
}

Owners owners_take_host(Owners *owners, int32_t host) {
    Owners taken = {owners->items, 0};
    for (; owners->count > 0 && owners->items->host <= host; owners->items++, owners->count--) {
        if (owners->items->host == host)
            taken.count++;
        else
            taken.items++;
    }
    return taken;
}

bool owners_include(Owners owners, int32_t device) {
    for (int32_t i = 0; i < owners.count; i++)
        if (owners.items[i].device == device)
            return true;
    return false;
}
