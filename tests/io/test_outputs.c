/* Outputs appear whole or not at all. */
#include "scratch.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static gw_output *begin(const char *path, const char *text) {
    gw_output *output;
    FILE *stream;
    assert_ok(gw_output_open(path, &output, &stream));
    assert_true(fputs(text, stream) >= 0);
    return output;
}

static void only_a_commit_replaces_the_file(void **state) {
    (void)state;
    scratch_write("out", "old");
    assert_int_equal(chmod("out", 0640), 0);
    gw_output_discard(begin("out", "discarded"));
    gw_output *output = begin("out", "new");
    assert_file_holds("out", "old");
    assert_ok(gw_output_commit(output));
    assert_file_holds("out", "new");
    struct stat facts;
    assert_int_equal(stat("out", &facts), 0);
    assert_int_equal(facts.st_mode & 0777, 0640);
    assert_int_equal(scratch_count(), 1);
}

static void a_link_is_followed(void **state) {
    (void)state;
    assert_int_equal(symlink("target", "link"), 0);
    assert_ok(gw_output_commit(begin("link", "first")));
    assert_ok(gw_output_commit(begin("link", "second")));
    assert_file_holds("target", "second");
}

static void a_failed_write_is_reported_at_the_commit(void **state) {
    (void)state;
    scratch_write("out", "old");
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    gw_output *output = begin("out", "more than fits");
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, before.rlim_max}), 0);
    const gw_status status = gw_output_commit(output);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
    assert_refused(status, GW_ERROR_FILE, "out: cannot be written");
    assert_file_holds("out", "old");
    assert_int_equal(scratch_count(), 1);
}

static void a_process_that_dies_leaves_the_old_file(void **state) {
    (void)state;
    scratch_write("out", "old");
    const pid_t child = fork();
    if (child == 0) {
        begin("out", "half");
        _exit(fflush(NULL));
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_file_holds("out", "old");
}

static void a_check_leaves_nothing(void **state) {
    (void)state;
    assert_ok(gw_output_check("out"));
    assert_refused(gw_output_check("nowhere/out"), GW_ERROR_FILE, "folder does not exist");
    assert_refused(gw_output_check("."), GW_ERROR_FILE, "is a folder");
    assert_refused(gw_output_check(""), GW_ERROR_FILE, "empty");
    assert_int_equal(scratch_count(), 0);
}

static int cancel_after(void *asks_left, double done) {
    assert_true(done >= 0 && done <= 1);
    return --*(int *)asks_left < 0;
}

/* Each question in turn is answered with a cancel, up to the last one before the rename. */
static void a_cancelled_write_keeps_the_old_file(void **state) {
    (void)state;
    static const char *const PATHS[] = {"a.npy", "a.raw",    "a.tif", "a.png", "a.jpg",
                                        "a.pgm", "a.nii.gz", "a.sgy", "a.csv", "a.fits"};
    const uint8_t values[6] = {0};
    const gw_image image = {.view = gw_view_dense(values, GW_UINT8, 2, (int64_t[]){2, 3})};
    int left, asks;
    const gw_write_options options = {sizeof options, .progress = cancel_after,
                                      .progress_data = &left};
    for (size_t i = 0; i < sizeof PATHS / sizeof *PATHS; i++) {
        if (gw_image_check_write(PATHS[i], &image, NULL) == GW_ERROR_VALUE)
            continue; /* left out of this build */
        scratch_write(PATHS[i], "old");
        gw_status status;
        for (left = asks = 0; (status = gw_image_write(PATHS[i], &image, &options)) != GW_OK;
             left = ++asks) {
            assert_refused(status, GW_ERROR_CANCELLED, "cancelled");
            assert_file_holds(PATHS[i], "old");
            assert_int_equal(scratch_count(), 1);
        }
        assert_true(asks >= 2);
        assert_int_equal(unlink(PATHS[i]), 0);
    }
}

static void an_output_that_cannot_fit_is_refused_with_its_size(void **state) {
    (void)state;
    static const char *const PATHS[] = {"a.npy", "a.raw", "a.pgm", "a.sgy", "a.csv"};
    gw_image image = {.view = gw_view_dense(NULL, GW_UINT16, 2, (int64_t[]){1 << 28, 1 << 28})};
    for (size_t i = 0; i < sizeof PATHS / sizeof *PATHS; i++)
        assert_refused(gw_image_check_write(PATHS[i], &image, NULL), GW_ERROR_FILE, "128.0 PiB");
    gw_output *output;
    assert_refused(gw_output_open_image("a.npy", &image, NULL, &output), GW_ERROR_FILE,
                   "128.0 PiB");
    assert_int_equal(scratch_count(), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(only_a_commit_replaces_the_file),
        SCRATCH_TEST(a_link_is_followed),
        SCRATCH_TEST(a_failed_write_is_reported_at_the_commit),
        SCRATCH_TEST(a_process_that_dies_leaves_the_old_file),
        SCRATCH_TEST(a_check_leaves_nothing),
        SCRATCH_TEST(a_cancelled_write_keeps_the_old_file),
        SCRATCH_TEST(an_output_that_cannot_fit_is_refused_with_its_size)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
