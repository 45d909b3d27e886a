/* Sampling in plain float64, and what the test programs share. */
#ifndef GW_TESTS_SAMPLE_REFERENCE_H
#define GW_TESTS_SAMPLE_REFERENCE_H

#include "gridwave/texture.h"
#include "support/support.h"

/* Layers in C order, with the layers before the cells or, if `interleaved`, after them. */
typedef struct reference {
    const double *values;
    int dims;
    int64_t layers, size[3]; /* the first `dims` */
    bool interleaved;
    gw_filter filter;
    gw_boundary rule[3];
    double fill;
} reference;

/* The filter's weight for a tap at this distance. */
double reference_weight(gw_filter filter, double distance);

double reference_sample(const reference *from, int64_t layer, const double *position);

/* One cell of the layer resized to `size`. */
double reference_resize(const reference *from, const int64_t *size, int64_t layer,
                        const int64_t *cell);

/* Where a `rows` x (dims + 1) matrix sends an output cell. */
void reference_position(const double *matrix, int rows, int dims, const int64_t *cell,
                        double *position);

int64_t cell_count(int dims, const int64_t *size);

/* The cell with this index in C order. */
void cell_at(int dims, const int64_t *size, int64_t index, int64_t *cell);

/* Random sizes, filter, rules and fill. */
reference random_reference(test_random *random, int dims, int64_t longest);
gw_sample_options options_for(const reference *from);

/* An array with the layers and sizes of `like`. */
test_array make_layers(const test_target *target, const reference *like, const int64_t *size,
                       gw_dtype dtype, test_layout layout);
int64_t layer_index(const reference *like, const int64_t *size, int64_t layer, int64_t cell);

/* Mostly the types that have kernels of their own. */
gw_dtype usual_dtype(test_random *random);

/* An output type for `input`: the default, the same, or any. */
gw_dtype output_dtype(test_random *random, gw_dtype input);

/* Host arrays, for a target that is a GPU to stage. */
extern const test_target HOST;

/* Fails unless an output of `dtype` is the stored form of a value within `slack` of `wanted`. */
void check_value(double got, double wanted, double slack, gw_dtype dtype, int round, int64_t index);

/* The error allowed on values up to 250. */
double slack_for(gw_dtype input, gw_dtype output);

#endif
