/* A team of threads, which needs no MPI: shared work gives the result of one process. */
#include "gridwave/stencil.h"
#include "gridwave/wave.h"
#include "support/support.h"

#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_RANKS = 3,
    SAMPLES = 40
};

typedef struct member member;
typedef gw_status task(const member *self, const gw_team *team, const gw_view *output);

typedef struct meeting {
    const test_target *target;
    task *work;
    gw_view input, output;
    gw_boundary boundary;
    double tolerance; /* 0 for the same bits */
    pthread_barrier_t barrier;
    member *members;
} meeting;

struct member {
    meeting *all;
    gw_team team;
    const void *offered[2];
    void *wanted[2];
    size_t bytes;
    sem_t sent, taken;
};

/* A rank that fails would leave the others waiting. */
static void require(gw_status status) {
    if (status != GW_OK) {
        print_error("%s\n", gw_last_error());
        abort();
    }
}

static void start_swap(void *data, void *const send[2], void *const receive[2], size_t bytes) {
    member *self = data;
    for (int side = 0; side < 2; side++) {
        self->offered[side] = send[side];
        self->wanted[side] = receive[side];
    }
    self->bytes = bytes;
}

static void finish_swap(void *data) {
    member *self = data;
    const gw_team *team = &self->team;
    const test_target *target = self->all->target;
    gw_view host;
    require(gw_view_allocate((gw_device){GW_DEVICE_CPU, 0}, GW_UINT8, 1,
                             &(int64_t){(int64_t)self->bytes}, &host));
    pthread_barrier_wait(&self->all->barrier);
    for (int side = 0; side < 2; side++) {
        const member *other =
            &self->all->members[(team->rank + team->ranks + 2 * side - 1) % team->ranks];
        gw_view from = host, to = host;
        from.data = (void *)other->offered[1 - side];
        to.data = self->wanted[side];
        from.device = to.device = team->takes_gpu_memory ? target->device : host.device;
        if (to.data) {
            require(gw_copy(target->context, &from, &host, NULL));
            require(gw_copy(target->context, &host, &to, NULL));
        }
    }
    pthread_barrier_wait(&self->all->barrier);
    gw_view_free(&host);
}

static void gather(void *data, const void *own, void *all, size_t bytes) {
    member *self = data;
    self->offered[0] = own;
    pthread_barrier_wait(&self->all->barrier);
    for (int rank = 0; rank < self->team.ranks; rank++)
        memcpy((char *)all + rank * bytes, self->all->members[rank].offered[0], bytes);
    pthread_barrier_wait(&self->all->barrier);
}

static void merge_bits(void *data, void *bits, size_t bytes) {
    const int ranks = ((const member *)data)->team.ranks;
    uint8_t *all = test_allocate(ranks, bytes);
    gather(data, bits, all, bytes);
    for (size_t i = 0; i < ranks * bytes; i++)
        ((uint8_t *)bits)[i % bytes] |= all[i];
    free(all);
}

static void send_to_first(void *data, int from, void *values, size_t bytes) {
    member *self = data, *sender = &self->all->members[from];
    if (self == sender) {
        sender->offered[0] = values;
        sem_post(&sender->sent);
        sem_wait(&sender->taken);
    } else {
        sem_wait(&sender->sent);
        memcpy(values, sender->offered[0], bytes);
        sem_post(&sender->taken);
    }
}

static const gw_team CALLBACKS = {.size = sizeof CALLBACKS,
                                  .start_swap = start_swap,
                                  .finish_swap = finish_swap,
                                  .gather = gather,
                                  .merge_bits = merge_bits,
                                  .send_to_first = send_to_first};

static void *take_part(void *data) {
    member *self = data;
    gw_view output = self->all->output;
    output.data = gw_team_is_first(&self->team) ? output.data : NULL;
    require(self->all->work(self, &self->team, &output));
    return NULL;
}

static void run_together(meeting *all, int ranks, bool takes_gpu_memory) {
    member members[MOST_RANKS];
    pthread_t threads[MOST_RANKS];
    all->members = members;
    assert_int_equal(pthread_barrier_init(&all->barrier, NULL, ranks), 0);
    for (int rank = 0; rank < ranks; rank++) {
        member *each = &members[rank];
        *each = (member){.all = all, .team = CALLBACKS};
        each->team.rank = rank;
        each->team.ranks = ranks;
        each->team.takes_gpu_memory = takes_gpu_memory;
        each->team.data = each;
        assert_int_equal(sem_init(&each->sent, 0, 0) | sem_init(&each->taken, 0, 0), 0);
    }
    for (int rank = 0; rank < ranks; rank++)
        assert_int_equal(pthread_create(&threads[rank], NULL, take_part, &members[rank]), 0);
    for (int rank = 0; rank < ranks; rank++)
        pthread_join(threads[rank], NULL);
    pthread_barrier_destroy(&all->barrier);
    all->members = NULL;
}

static void check_against_one_process(meeting all, int ndim, const int64_t *shape) {
    const test_target host = {.device = {GW_DEVICE_CPU, 0}};
    test_array input = test_array_make(&host, GW_FLOAT32, ndim, shape, TEST_DENSE);
    test_array alone = test_array_make(&host, GW_FLOAT32, ndim, shape, TEST_DENSE);
    test_array_fill(&input, &(test_random){1}, 1500, 2500);
    all.input = input.view;
    assert_ok(all.work(&(member){.all = &all}, NULL, &alone.view));
    for (int ranks = 1; ranks <= MOST_RANKS; ranks++) {
        test_array shared = test_array_make(&host, GW_FLOAT32, ndim, shape, TEST_DENSE);
        all.output = shared.view;
        run_together(&all, ranks, ranks == MOST_RANKS);
        if (all.tolerance == 0)
            assert_memory_equal(shared.view.data, alone.view.data, alone.count * sizeof(float));
        for (int64_t i = 0; i < alone.count; i++) {
            const float got = ((const float *)shared.view.data)[i],
                        wanted = ((const float *)alone.view.data)[i];
            assert_true(fabsf(got - wanted) <= all.tolerance * fabsf(wanted));
        }
        test_array_free(&shared);
    }
    test_array_free(&input);
    test_array_free(&alone);
}

static gw_status diffuse(const member *self, const gw_team *team, const gw_view *output) {
    const double weights[] = {0.4, 0.07, 0.03};
    const gw_view table = gw_view_dense(weights, GW_FLOAT64, 1, &(int64_t){3});
    const gw_stencil_options options = {
        .size = sizeof options, .boundary = {self->all->boundary}, .fill = 3, .team = team};
    return gw_stencil(self->all->target->context, &self->all->input, &table, 5, output, &options,
                      NULL);
}

static gw_status propagate(const member *self, const gw_team *team, const gw_view *output) {
    const int ndim = output->ndim;
    const double position[] = {125, 40, 40};
    double amplitudes[SAMPLES];
    const gw_view point = gw_view_dense(position, GW_FLOAT64, 2, (int64_t[]){1, ndim});
    const gw_view wavelet = gw_view_dense(amplitudes, GW_FLOAT64, 1, &(int64_t){SAMPLES});
    const gw_wave_shot shot = {
        .size = sizeof shot, .sources = &point, .wavelet = &wavelet, .receivers = &point};
    const gw_wave_options options = {.size = sizeof options,
                                     .spacing = {10, 10, ndim == 3 ? 10 : 0},
                                     .dt = 0.002,
                                     .absorb = (int64_t[]){4, 4, 4, 4, 4, 4},
                                     .team = team};
    gw_wave_simulation *wave;
    require(gw_ricker(30, options.dt, SAMPLES, amplitudes));
    require(gw_wave_create(self->all->target->context, &self->all->input, &shot, &options, NULL,
                           &wave));
    require(gw_wave_advance(wave, SAMPLES, NULL));
    const gw_status status = gw_wave_field(wave, output, NULL);
    gw_wave_destroy(wave);
    return status;
}

static void a_shared_stencil_equals_that_of_one_process(void **state) {
    static const gw_boundary rules[] = {GW_BOUNDARY_FIXED, GW_BOUNDARY_WRAP, GW_BOUNDARY_CONSTANT};
    meeting all = {.target = test_begin(state), .work = diffuse};
    /* A team groups the steps otherwise, and a GPU's fused steps sum in another order. */
    all.tolerance = all.target->device.kind == GW_DEVICE_CUDA ? 2e-6 : 0;
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++) {
        all.boundary = rules[i];
        check_against_one_process(all, 2, (int64_t[]){401, 13}); /* several steps a round */
        check_against_one_process(all, 3, (int64_t[]){14, 9, 11});
    }
}

static void a_shared_wave_equals_that_of_one_process(void **state) {
    const meeting all = {.target = test_begin(state), .work = propagate};
    check_against_one_process(all, 2, (int64_t[]){31, 17});
    check_against_one_process(all, 3, (int64_t[]){25, 9, 11});
}

static void a_team_that_cannot_work_is_refused(void **state) {
    float cells[2][6 * 6] = {{0}};
    meeting all = {.target = test_begin(state),
                   .input = gw_view_dense(cells[0], GW_FLOAT32, 2, (int64_t[]){6, 6})};
    const gw_view output = gw_view_dense(cells[1], GW_FLOAT32, 2, all.input.shape);
    const member self = {.all = &all};
    gw_team team = CALLBACKS;
    assert_refused(diffuse(&self, &team, &output), GW_ERROR_VALUE, "rank 0 of 0");
    team.ranks = 2;
    assert_refused(diffuse(&self, &team, &output), GW_ERROR_VALUE, "ranks");
    team.gather = NULL;
    assert_refused(diffuse(&self, &team, &output), GW_ERROR_VALUE, "NULL callback");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shared_stencil_equals_that_of_one_process),
        cmocka_unit_test(a_shared_wave_equals_that_of_one_process),
        cmocka_unit_test(a_team_that_cannot_work_is_refused),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
