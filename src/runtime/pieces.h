/* Host arrays that are worked on a piece at a time: to stay within a memory budget or a GPU's free
 * memory, and so that one piece computes while its neighbours are on the bus. */
#ifndef GW_RUNTIME_PIECES_H
#define GW_RUNTIME_PIECES_H

#include "runtime/job.h"

enum {
    GW_PIECE_INPUTS = 3,
    GW_PIECE_OUTPUTS = 2
};

typedef struct gw_region {
    int64_t start[GW_MAX_AXES], shape[GW_MAX_AXES];
} gw_region;

typedef struct gw_piece {
    gw_region kept; /* the outputs that the piece is for */
    gw_region made; /* those and any halo, as the operation computes them */
    gw_region read; /* the inputs; where it passes an end of theirs, they wrap round */
} gw_piece;

/* Inputs share one shape, and outputs another. An entry without data is absent. */
typedef struct gw_piece_arrays {
    gw_view input[GW_PIECE_INPUTS], output[GW_PIECE_OUTPUTS];
} gw_piece_arrays;

/* An operation, as the pieces see it. */
typedef struct gw_piecework {
    void *operation;
    int ndim;
    const int64_t *shape;                         /* of the outputs */
    int input_bytes, output_bytes, scratch_bytes; /* for each cell */
    bool only_to_fit; /* the work far outlasts its transfers, so overlapping them gains nothing */
    /* Sets `made` and `read`, which both start as `kept`. `step` is the shape of a full piece. NULL
     * leaves them so. */
    void (*place)(const void *operation, const int64_t *step, gw_piece *piece);
    /* The arrays lie on the job's device, where the work need only be queued. */
    gw_status (*run)(gw_job *job, void *operation, const gw_piece *piece,
                     const gw_piece_arrays *arrays);
} gw_piecework;

/* Starts zeroed, which stands for working on the whole. */
typedef struct gw_pieces {
    int64_t count;
    int64_t step[GW_MAX_AXES];
    int64_t most_read, most_made; /* cells of one piece */
    gw_buffer input[2][GW_PIECE_INPUTS], output[2][GW_PIECE_OUTPUTS];
} gw_pieces;

/* How far output i of a filter reads along one axis: from input i - before to i + after. */
typedef struct gw_reach {
    int64_t before, after;
    bool wraps;
} gw_reach;

/* Decides on the pieces for inputs like `like`. Work that no pieces bring within the context's
 * budget is refused with what it needs. */
gw_status gw_pieces_cut(const gw_job *job, const gw_view *like, const gw_piecework *work,
                        gw_pieces *pieces);

gw_piece gw_piece_at(const gw_piecework *work, const int64_t *step, int64_t index);

/* `place` for a filter. Every piece reads a window of one shape, so that one plan serves all. */
void gw_piece_place_window(const gw_view *input, const int64_t *output_shape, const gw_reach *reach,
                           const int64_t *step, gw_piece *piece);

/* The part of a view in a region that lies inside it. */
gw_view gw_view_region(const gw_view *view, const gw_region *region);

/* Returns when the outputs are complete. */
gw_status gw_pieces_run(gw_job *job, const gw_piecework *work, gw_pieces *pieces,
                        const gw_piece_arrays *arrays);

size_t gw_pieces_bytes(const gw_pieces *pieces);
void gw_pieces_release(gw_pieces *pieces);

#endif
