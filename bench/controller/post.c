// What real letters cost rank 0 of a large job: mpirun -n 2 bench_post RANKS BYTES BUNCH BUNCHES
// Rank 1 sends them a bunch at a time, and rank 0 sends each back. It prints the CPU seconds that a letter
// takes, in or out, on the thread that handles it and on the one that drives MPI.
#include "comm/post.h"
#include "base/memory.h"
#include "bench/controller/cpu_time.h"

#include <math.h>
#include <stdio.h>

static void exchange(Link *link, int32_t rank, size_t bytes, long bunch) {
    Address other = {PARTY_WORKER, 1 - rank};
    for (long i = 0; rank == 1 && i < bunch; i++)
        link->send(link, other, &(Buffer){NEW(char, bytes + 1), bytes, bytes + 1});
    for (long i = 0; i < bunch; i++) {
        Letter letter;
        REQUIRE(link->receive(link, INFINITY, &letter));
        if (rank == 0)
            link->send(link, other, &letter.body);
        buffer_free(&letter.body);
    }
}

int main(int argc, char **argv) {
    REQUIRE(argc == 5);
    long bunch = strtol(argv[3], NULL, 10), bunches = strtol(argv[4], NULL, 10);
    int rank;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    Post *post = post_open(MPI_COMM_WORLD, post_pace(rank, (int32_t)strtol(argv[1], NULL, 10)));
    double own = -cpu_seconds(CLOCK_THREAD_CPUTIME_ID), all = -cpu_seconds(CLOCK_PROCESS_CPUTIME_ID);
    for (long i = 0; i < bunches; i++)
        exchange(post_link(post, PARTY_WORKER), rank, strtoul(argv[2], NULL, 10), bunch);
    own += cpu_seconds(CLOCK_THREAD_CPUTIME_ID);
    all += cpu_seconds(CLOCK_PROCESS_CPUTIME_ID);
    double letters = 2.0 * (double)(bunch * bunches);
    if (rank == 0)
        printf("{\"own\": %g, \"pump\": %g}\n", own / letters, (all - own) / letters);
    post_close(post);
    MPI_Finalize();
    return EXIT_DONE;
}
