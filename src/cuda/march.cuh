/* How a march divides a grid between blocks and threads, and how it is launched.
 *
 * A block owns a tile of (y, x) cells and walks it along z through one chunk of planes. A 2D grid
 * is given as (rows, 1, columns), so that its rows are the planes. */
#ifndef GW_CUDA_MARCH_CUH
#define GW_CUDA_MARCH_CUH

#include "cuda/walk.cuh"

enum {
    GW_MARCH_MAX_AHEAD = 3 /* planes on their way to shared memory */
};

/* Makes the compiler keep a value in a register, where it would work it out anew for each plane. */
template <typename Word>
GW_DEVICE Word gw_keep(Word word) {
    return __shfl_xor_sync(~0U, word, 0);
}

/* Each of THREADS_X by THREADS_Y threads owns ROWS rows of vectors; in 2D both THREADS_Y and ROWS
 * are 1. Shared memory holds the tile with a halo of RADIUS, and keeps KEPT planes before the
 * newest. A kernel that takes STEPS at once has no halo there: its tiles overlap instead. One
 * that CONVERTS reads any type. */
template <typename Real_, int AXES_, int RADIUS_, int THREADS_X_, int THREADS_Y_, int ROWS_,
          int KEPT_ = 0, int STEPS_ = 1, bool CONVERTS_ = false>
struct gw_march_shape {
    typedef Real_ Real;
    typedef gw_vector<Real> Vector;
    static constexpr int AXES = AXES_, RADIUS = RADIUS_, ROWS = ROWS_, KEPT = KEPT_, STEPS = STEPS_;
    static constexpr int THREADS_X = THREADS_X_, THREADS_Y = THREADS_Y_;
    static constexpr bool CONVERTS = CONVERTS_;
    static constexpr bool CORNERS = false; /* of the halo; a shape that reads them overrides this */
    static constexpr int THREADS = THREADS_X * THREADS_Y;
    static constexpr int LANES = GW_LANES<Real>;
    static constexpr int WIDTH = THREADS_X * LANES, HEIGHT = THREADS_Y * ROWS;
    /* How far a result depends on cells around it; along x, in whole vectors. */
    static constexpr int REACH = RADIUS * STEPS;
    static constexpr int REACH_X = (REACH + LANES - 1) / LANES * LANES;
    static constexpr int REACH_Y = AXES == 3 ? REACH : 0;
    static constexpr int HALO_X = STEPS == 1 ? REACH_X : 0, HALO_Y = STEPS == 1 ? REACH_Y : 0;
    /* A plane in shared memory. */
    static constexpr int PITCH = WIDTH + 2 * HALO_X, LINES = HEIGHT + 2 * HALO_Y;
    static constexpr int PLANE = PITCH * LINES;
    /* The cells of a tile that yield results. */
    static constexpr int YIELD_X = PITCH - 2 * REACH_X, YIELD_Y = LINES - 2 * REACH_Y;
};

/* A thread's cells of one plane. */
template <typename T>
struct gw_patch {
    typename T::Vector row[T::ROWS];
};

#define GW_FOR_PATCH(T, j, i)                                                                      \
    _Pragma("unroll") for (int j = 0; j < T::ROWS; j++)                                            \
        _Pragma("unroll") for (int i = 0; i < T::LANES; i++)

/* The first parameter of a marching kernel. */
typedef struct gw_march {
    /* The caller's part: the cells to compute in each layer, and the planes to load ahead.
     * first[GW_X] is a multiple of the shape's LANES. */
    int64_t first[3], end[3], layers;
    int ahead, least_ahead;
    int colours; /* interleaved layers, whose blocks run side by side to share the cache; or 0 */
    int chunk;   /* planes for each block; 0 to have it chosen */
    /* Set by gw_march_launch(). */
    unsigned tiles_x;
    int64_t first_layer;
} gw_march;

/* The part of a march that is one block's and one thread's. */
typedef struct gw_place {
    int64_t layer;
    int64_t first[3]; /* the block's first result */
    int size[3];      /* its results, within the march's end */
    int y, x;         /* the thread's first cell, from `first`; negative where tiles overlap */
} gw_place;

template <typename T>
GW_DEVICE gw_place gw_march_place(const gw_march &march) {
    const int step[3] = {march.chunk, T::YIELD_Y, T::YIELD_X};
    const unsigned index = blockIdx.x / march.colours;
    const unsigned tile[3] = {blockIdx.y, index / march.tiles_x, index % march.tiles_x};
    gw_place place;
    place.layer = march.first_layer + blockIdx.z * march.colours + blockIdx.x % march.colours;
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        place.first[axis] = march.first[axis] + (int64_t)tile[axis] * step[axis];
        place.size[axis] = (int)gw_min(march.end[axis] - place.first[axis], step[axis]);
    }
    place.y = (int)(threadIdx.x / T::THREADS_X) * T::ROWS + T::HALO_Y - T::REACH_Y;
    place.x = (int)(threadIdx.x % T::THREADS_X) * T::LANES + T::HALO_X - T::REACH_X;
    return place;
}

/* The lines or columns of a plane's rim: `count` from `first`, with the body after `before`. */
typedef struct gw_ring_gap {
    int first, before, body, count;
} gw_ring_gap;

/* What a ring seldom needs, kept ahead of its planes in shared memory to spare registers. */
template <typename T>
struct alignas(128) gw_ring_tables {
    gw_ring_gap lines, columns;
    const char *layer;
    int64_t first_plane;
    int64_t offset[T::PITCH + T::LINES]; /* in the grid: of each column, then of each line */
};

template <typename T>
static __host__ __device__ constexpr size_t gw_ring_bytes(int ahead) {
    return sizeof(gw_ring_tables<T>) + (ahead + 1 + T::KEPT) * T::PLANE * sizeof(typename T::Real);
}

/* Planes in a chunk. Long chunks waste less on the `lead` planes that only start a march; short
 * ones fill the GPU's `slots` for blocks, and leave less of it idle at the end. */
static inline int gw_march_chunk(int64_t planes, int64_t tiles, int64_t slots, int lead) {
    /* Beyond it, neighbours drift apart and miss each other's halo. */
    const int64_t longest = lead > 8 ? 512 : 128;
    const int64_t fewest = gw_min(gw_divide_up(planes, longest), GW_MAX_GRID_YZ);
    int64_t best = planes, least = INT64_MAX;
    const int64_t first_round = gw_divide_up(tiles * fewest, slots);
    for (int64_t rounds = first_round; rounds < first_round + 8; rounds++) {
        const int64_t chunks = gw_min(rounds * slots / tiles, GW_MAX_GRID_YZ);
        const int64_t chunk = gw_divide_up(planes, chunks);
        if (rounds * (chunk + lead) < least) {
            least = rounds * (chunk + lead);
            best = chunk;
        }
    }
    return (int)best;
}

/* Queues kernel(march, arguments...), `resident` blocks of which fit a multiprocessor: the figure
 * in its GW_BOUNDS. `extra_bytes` of shared memory follow the ring. */
template <typename T, typename... Parameters, typename... Arguments>
static gw_status
gw_march_launch(const gw_job *job, const char *name, void (*kernel)(gw_march, Parameters...),
                int resident, size_t extra_bytes, gw_march march, const Arguments &...arguments) {
    const int64_t planes = march.end[GW_Z] - march.first[GW_Z];
    const int64_t tiles_x = gw_divide_up(march.end[GW_X] - march.first[GW_X], T::YIELD_X);
    const int64_t tiles = tiles_x * gw_divide_up(march.end[GW_Y] - march.first[GW_Y], T::YIELD_Y);
    if (planes == 0 || tiles == 0 || march.layers == 0)
        return GW_OK;
    const size_t reserved_bytes = 1024; /* what the GPU keeps of each block's share */
    const size_t share = (job->gpu.shared_bytes + reserved_bytes) / resident - reserved_bytes;
    while (march.ahead > gw_max(march.least_ahead, 1) &&
           gw_ring_bytes<T>(march.ahead) + extra_bytes > share)
        march.ahead--;
    if (march.chunk == 0)
        march.chunk = gw_march_chunk(planes, tiles * march.layers,
                                     (int64_t)job->gpu.multiprocessors * resident, T::REACH + 2);
    march.tiles_x = (unsigned)tiles_x;
    march.colours = (int)gw_max(march.colours, 1);
    const int64_t most_layers = GW_MAX_GRID_YZ * march.colours;
    for (march.first_layer = 0; march.first_layer < march.layers;
         march.first_layer += most_layers) {
        const dim3 grid(
            (unsigned)(tiles * march.colours), (unsigned)gw_divide_up(planes, march.chunk),
            (unsigned)(gw_min(march.layers - march.first_layer, most_layers) / march.colours));
        GW_TRY(gw_launch(job, name, kernel, grid, T::THREADS,
                         gw_ring_bytes<T>(march.ahead) + extra_bytes, march, arguments...));
    }
    return GW_OK;
}

#endif
