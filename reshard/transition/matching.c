// The Hungarian method, by shortest augmenting paths: each row in turn displaces others along the path
// that loses least. Potentials keep the losses from being negative.
#include "reshard/transition/matching.h"

#include "base/memory.h"

#include <math.h>

enum { NONE = -1 };

typedef struct {
    double potential;
    int32_t row;
    double distance; // from the new row
    int32_t before;  // on the path
    bool is_reached;
} Column;

// Returns the free column at the end of the shortest path from `start`.
static int32_t find_path(const double *gains, int32_t size, const double *potentials, Column *columns,
                         int32_t start) {
    for (int32_t c = 0; c < size; c++)
        columns[c] = (Column){columns[c].potential, columns[c].row, INFINITY, NONE, false};
    int32_t at = NONE;
    for (int32_t row = start; row != NONE; row = columns[at].row) {
        double so_far = at == NONE ? 0 : columns[at].distance;
        int32_t nearest = NONE;
        for (int32_t c = 0; c < size; c++) {
            Column *column = &columns[c];
            if (column->is_reached)
                continue;
            double distance = so_far - gains[(int64_t)row * size + c] - potentials[row] - column->potential;
            if (distance < column->distance) {
                column->distance = distance;
                column->before = at;
            }
            // Among equals a free column ends the search, and equals are the rule here.
            if (nearest == NONE || column->distance < columns[nearest].distance ||
                (column->distance == columns[nearest].distance && column->row == NONE &&
                 columns[nearest].row != NONE))
                nearest = c;
        }
        at = nearest;
        columns[at].is_reached = true;
    }
    return at;
}

double matching_best(const double *gains, int32_t size, int32_t *chosen) {
    Column *columns = NEW(Column, size);
    double *potentials = NEW(double, size), total = 0;
    for (int32_t c = 0; c < size; c++)
        columns[c].row = NONE;
    for (int32_t row = 0; row < size; row++) {
        int32_t end = find_path(gains, size, potentials, columns, row);
        double length = columns[end].distance;
        potentials[row] += length;
        for (int32_t c = 0; c < size; c++) {
            if (columns[c].is_reached && c != end) {
                potentials[columns[c].row] += length - columns[c].distance;
                columns[c].potential -= length - columns[c].distance;
            }
        }
        for (int32_t c = end; c != NONE; c = columns[c].before)
            columns[c].row = columns[c].before == NONE ? row : columns[columns[c].before].row;
    }
    for (int32_t c = 0; c < size; c++) {
        chosen[columns[c].row] = c;
        total += gains[(int64_t)columns[c].row * size + c];
    }
    free(potentials);
    free(columns);
    return total;
}
