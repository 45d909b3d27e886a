/* The team of gridwave-mpi. MPI's own errors end the job, as is its default.
 *
 * A rank that fails tells all the others, and every wait listens for that. All then meet in
 * settle(), on a communicator that has nothing under way, where the first that failed prints its
 * message. They leave without MPI_Finalize(), which would wait for the abandoned operations. */
#include "framework/ranks.h"

#include <limits.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if defined(OPEN_MPI)
#include <mpi-ext.h>
#endif

enum {
    MOST_BYTES = 1 << 30, /* in one message, whose count is an int */
    MOST_SWAP_MESSAGES = 256,
    COLLECT_TAG = 2 /* 0 and 1 are the sides of a swap */
};

static gw_team team;
static MPI_Comm ending;
static MPI_Request stop_heard, swapping[MOST_SWAP_MESSAGES];
static int swap_messages;

/* Returns only if no rank failed. */
static void settle(int exit_status) {
    int first[2] = {exit_status ? team.rank : INT_MAX, exit_status};
    MPI_Allreduce(MPI_IN_PLACE, first, 1, MPI_2INT, MPI_MINLOC, ending);
    if (first[0] == INT_MAX)
        return;
    if (first[0] == team.rank)
        cli_print_line("", gw_last_error());
    MPI_Barrier(ending);
    _exit(first[1]);
}

static void wait_for(MPI_Request *request) {
    MPI_Request either[] = {*request, stop_heard};
    int which;
    MPI_Waitany(2, either, &which, MPI_STATUS_IGNORE);
    if (which == 1)
        settle(0);
}

static int message_bytes(size_t bytes, size_t done) {
    return bytes - done < MOST_BYTES ? (int)(bytes - done) : MOST_BYTES;
}

static void start_swap(void *unused, void *const send[2], void *const receive[2], size_t bytes) {
    (void)unused;
    if (bytes > (size_t)MOST_BYTES * (MOST_SWAP_MESSAGES / 4)) {
        gw_error_set(GW_ERROR_MEMORY, "a halo of %zu bytes is too large to send", bytes);
        cli_ranks_end(1);
    }
    for (int side = 0; side < 2; side++) {
        const int other = (team.rank + team.ranks + 2 * side - 1) % team.ranks;
        for (size_t done = 0; send[side] && done < bytes; done += MOST_BYTES) {
            MPI_Irecv((char *)receive[side] + done, message_bytes(bytes, done), MPI_BYTE, other,
                      1 - side, MPI_COMM_WORLD, &swapping[swap_messages++]);
            MPI_Isend((char *)send[side] + done, message_bytes(bytes, done), MPI_BYTE, other, side,
                      MPI_COMM_WORLD, &swapping[swap_messages++]);
        }
    }
    int finished; /* many libraries move data only while they are called */
    MPI_Testall(swap_messages, swapping, &finished, MPI_STATUSES_IGNORE);
}

static void finish_swap(void *unused) {
    (void)unused;
    for (; swap_messages > 0; swap_messages--)
        if (swapping[swap_messages - 1] != MPI_REQUEST_NULL)
            wait_for(&swapping[swap_messages - 1]);
}

static void gather(void *unused, const void *own, void *all, size_t bytes) {
    (void)unused;
    MPI_Request request;
    MPI_Iallgather(own, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, MPI_COMM_WORLD, &request);
    wait_for(&request);
}

static void merge_bits(void *unused, void *data, size_t bytes) {
    (void)unused;
    for (size_t done = 0; done < bytes; done += MOST_BYTES) {
        MPI_Request request;
        MPI_Iallreduce(MPI_IN_PLACE, (char *)data + done, message_bytes(bytes, done), MPI_BYTE,
                       MPI_BOR, MPI_COMM_WORLD, &request);
        wait_for(&request);
    }
}

static void send_to_first(void *unused, int from, void *data, size_t bytes) {
    (void)unused;
    for (size_t done = 0; done < bytes; done += MOST_BYTES) {
        MPI_Request request;
        if (team.rank == 0)
            MPI_Irecv((char *)data + done, message_bytes(bytes, done), MPI_BYTE, from, COLLECT_TAG,
                      MPI_COMM_WORLD, &request);
        else
            MPI_Isend((char *)data + done, message_bytes(bytes, done), MPI_BYTE, 0, COLLECT_TAG,
                      MPI_COMM_WORLD, &request);
        wait_for(&request);
    }
}

static bool is_cuda_aware(void) {
#if defined(MPIX_CUDA_AWARE_SUPPORT) && MPIX_CUDA_AWARE_SUPPORT
    return MPIX_Query_cuda_support();
#else
    const char *setting = getenv("MPICH_GPU_SUPPORT_ENABLED");
    return setting && strcmp(setting, "1") == 0;
#endif
}

void cli_ranks_begin(cli_run *run, int *argc, char ***argv) {
    int granted;
    MPI_Comm host;
    MPI_Init_thread(argc, argv, MPI_THREAD_FUNNELED, &granted);
    team = (gw_team){.size = sizeof team,
                     .takes_gpu_memory = is_cuda_aware(),
                     .start_swap = start_swap,
                     .finish_swap = finish_swap,
                     .gather = gather,
                     .merge_bits = merge_bits,
                     .send_to_first = send_to_first};
    MPI_Comm_rank(MPI_COMM_WORLD, &team.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &team.ranks);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, team.rank, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &run->state->host_rank);
    MPI_Comm_size(host, &run->state->host_ranks);
    MPI_Comm_free(&host);
    run->team = team.ranks > 1 ? &team : NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &ending);
    MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, ending, &stop_heard);
}

int cli_ranks_end(int exit_status) {
    for (int other = 0; exit_status && other < team.ranks; other++) {
        MPI_Request request;
        if (other != team.rank)
            MPI_Isend(NULL, 0, MPI_BYTE, other, 0, ending, &request);
    }
    settle(exit_status);
    MPI_Cancel(&stop_heard);
    MPI_Wait(&stop_heard, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return 0;
}
