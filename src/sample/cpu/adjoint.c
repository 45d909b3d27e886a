/* The CPU back end of the transposes. */
#include "sample/cpu/adjoint.h"

static gw_status spread(gw_job *job, const gw_sampling *work, const gw_view *whole,
                        bool deterministic, gw_buffer *scratch) {
    (void)whole;
    (void)deterministic;
    return GW_REAL_TABLE(job->isa, work->real, gw_spread)->spread(job, work, scratch);
}

static gw_status slopes(gw_job *job, const gw_sampling *work, gw_slopes *to, gw_buffer *scratch) {
    return GW_REAL_TABLE(job->isa, work->real, gw_slope_tiles)->slopes(job, work, to, scratch);
}

static gw_matrix sum_partials(const gw_collection *sums, int64_t matrix) {
    gw_matrix sum = {0};
    for (int64_t repeat = 0; repeat < sums->repeats.layers; repeat++) {
        const gw_matrix *partials = gw_collection_run(sums, matrix, repeat);
        for (int64_t i = 0; i < sums->each; i++)
            for (int row = GW_Z; row <= GW_W; row++)
                for (int column = GW_Z; column <= GW_W; column++)
                    sum.at[row][column] += partials[i].at[row][column];
    }
    return sum;
}

static gw_status collect(gw_job *job, const gw_collection *sums) {
    (void)job;
    for (int64_t matrix = 0; matrix < sums->gradient.layers; matrix++) {
        const gw_matrix sum = sum_partials(sums, matrix);
        for (int row = 0; row < sums->gradient.size[GW_Y]; row++)
            for (int column = 0; column < sums->gradient.size[GW_X]; column++)
                gw_collection_store(sums, matrix, row, column, &sum);
    }
    return GW_OK;
}

const gw_adjoint_backend gw_adjoint_cpu = {spread, slopes, collect, true};
