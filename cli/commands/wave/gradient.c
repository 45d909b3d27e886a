/* gridwave gradient */
#include "commands/wave/wave.h"
#include "plot/shot.h"

#include <math.h>
#include <unistd.h>

/* SEG-Y's first revisions hold whole microseconds. */
static const double INTERVAL_TOLERANCE = 1e-3;

/* Arrays in the model's shape. */
enum {
    VELOCITY,
    DENSITY,
    LOSS,
    ILLUMINATION,
    SUMS
};

typedef struct job {
    cli_run *run;
    cli_wave_setup setup;
    int64_t shots, first, count; /* in all, and this rank's */
    gw_view observed;            /* (count, receivers, samples) */
    gw_wave_batch *batch;
    gw_image form;                       /* of each sum's file */
    const char *plot_path, *paths[SUMS]; /* NULL if not wanted */
    cli_wave_plot plot;
} job;

/* ---- Observed gathers ---- */

static gw_status check_sampling(const job *work, const char *path, const gw_image *image) {
    const double interval = gw_image_sample_interval(image), dt = work->setup.options.dt;
    const int ndim = image->view.ndim;
    if (interval && fabs(interval - dt) > INTERVAL_TOLERANCE * dt)
        return GW_FAIL(GW_ERROR_VALUE, "%s has samples %g s apart, but --dt is %g; they must agree",
                       path, interval, dt);
    if (ndim > 0 && image->view.shape[ndim - 1] != work->setup.samples)
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s is %s, so %lld samples or %g s to a trace, but the wavelet and "
                       "--duration give %lld, or %g s",
                       path, cli_shape_text(&image->view).text,
                       (long long)image->view.shape[ndim - 1],
                       (double)(image->view.shape[ndim - 1] - 1) * dt,
                       (long long)work->setup.samples, (double)(work->setup.samples - 1) * dt);
    return GW_OK;
}

/* A file of `shots` gathers, which may follow each other along one axis. */
static gw_status read_gathers(const job *work, const char *path, int64_t shots, gw_view *gathers) {
    const int64_t receivers = work->setup.receivers.shape[0];
    gw_image *image;
    GW_TRY(cli_read_array(work->run, path, &image));
    GW_TRY(check_sampling(work, path, image));
    *gathers = image->view;
    if (gathers->ndim == 2 && gathers->shape[0] == shots * receivers) {
        *gathers = gw_view_dense(image->view.data, image->view.dtype, 3,
                                 (int64_t[]){shots, receivers, work->setup.samples});
        gathers->swapped = image->view.swapped;
        gathers->strides[0] = receivers * image->view.strides[0];
        gathers->strides[1] = image->view.strides[0];
        gathers->strides[2] = image->view.strides[1];
    }
    if (gathers->ndim != 3 || gathers->shape[0] != shots || gathers->shape[1] != receivers)
        return GW_FAIL(
            GW_ERROR_VALUE,
            "%s is %s; --observed needs %lld x %lld traces there, for shots and receivers", path,
            cli_shape_text(&image->view).text, (long long)shots, (long long)receivers);
    return GW_OK;
}

/* One file, or the numbered ones that gridwave wave writes under that name. */
static gw_status read_observed(job *work, gw_dtype dtype) {
    cli_run *run = work->run;
    const char *path = cli_text(run, "observed");
    gw_view gathers;
    if (access(path, F_OK) == 0 || access(cli_wave_name(path, 0, "", NULL).text, F_OK) != 0) {
        GW_TRY(read_gathers(work, path, work->shots, &gathers));
        work->observed = cli_slice(&gathers, 0, work->first, work->count);
        return GW_OK;
    }
    const int64_t shape[] = {work->count, work->setup.receivers.shape[0], work->setup.samples};
    GW_TRY(cli_allocate_scratch(run, dtype, 3, shape, &work->observed));
    for (int64_t i = 0; i < work->count; i++) {
        const cli_owned *mark = cli_mark(run);
        const gw_view place = cli_slice(&work->observed, 0, i, 1);
        GW_TRY(
            read_gathers(work, cli_wave_name(path, work->first + i, "", NULL).text, 1, &gathers));
        GW_TRY(gw_copy(run->context, &gathers, &place, NULL));
        cli_release_since(run, mark);
    }
    return GW_OK;
}

/* ---- Results ---- */

/* Adds the other ranks' values to those of rank 0, in their order. */
static gw_status add_ranks(cli_run *run, double *values, int64_t count) {
    const gw_team *team = run->team;
    if (!team)
        return GW_OK;
    double *part = team->rank ? values : cli_allocate(run, count, sizeof *part);
    if (!part)
        return GW_ERROR_MEMORY;
    for (int rank = 1; rank < team->ranks; rank++) {
        if (team->rank == 0 || team->rank == rank)
            team->send_to_first(team->data, rank, part, count * sizeof *part);
        for (int64_t i = 0; team->rank == 0 && i < count; i++)
            values[i] += part[i];
    }
    return GW_OK;
}

/* From this rank's sums to an image that has the velocity file's axes. */
static gw_status gather(job *work, const gw_view *sums, const char *path, gw_image *image) {
    cli_run *run = work->run;
    *image = work->form;
    GW_TRY(add_ranks(run, sums->data, gw_view_count(sums)));
    if (!run->writes)
        return GW_OK;
    GW_TRY(cli_allocate_output(run, path, image));
    const gw_view model = cli_wave_depth_first(&work->setup, &image->view);
    return gw_copy(run->context, sums, &model, NULL);
}

/* The first shot's residual, beside the gradient over the model. */
static gw_status draw(job *work, const gw_view *traces, const gw_view *gradient) {
    cli_run *run = work->run;
    gw_view observed = cli_slice(&work->observed, 0, 0, 1), residual = cli_slice(traces, 0, 0, 1);
    GW_TRY(cli_to_doubles(run, &observed));
    GW_TRY(cli_to_doubles(run, &residual));
    residual = gw_view_dense(residual.data, GW_FLOAT64, 2, traces->shape + 1);
    for (int64_t i = 0; i < gw_view_count(&residual); i++)
        ((double *)residual.data)[i] -= ((const double *)observed.data)[i];
    GW_TRY(cli_wave_plot_field(run, &work->plot, gradient, false));
    GW_TRY(cli_wave_plot_write(run, &work->plot, &residual, work->plot_path));
    cli_note(run, "wrote %s", work->plot_path);
    return GW_OK;
}

static gw_status compute(job *work) {
    cli_run *run = work->run;
    const gw_view *velocity = &work->setup.velocity;
    const bool draws = work->plot_path;
    gw_view sums[SUMS], traces;
    gw_wave_results results = {.size = sizeof results};
    const gw_view **const wanted[] = {&results.velocity, &results.density, &results.loss,
                                      &results.illumination};
    for (int i = 0; i < SUMS; i++) {
        *wanted[i] = work->paths[i] ? &sums[i] : NULL;
        if (work->paths[i])
            GW_TRY(
                cli_allocate_scratch(run, GW_FLOAT64, velocity->ndim, velocity->shape, &sums[i]));
    }
    if (draws) {
        GW_TRY(cli_allocate_scratch(run, GW_FLOAT32, 3, work->observed.shape, &traces));
        results.traces = &traces;
    }
    double misfit;
    GW_TRY(gw_wave_gradient(work->batch, &work->observed, &results, &misfit, &run->call));
    GW_TRY(add_ranks(run, &misfit, 1));
    gw_image image;
    for (int i = DENSITY; i < SUMS; i++) {
        if (!work->paths[i])
            continue;
        GW_TRY(gather(work, &sums[i], work->paths[i], &image));
        GW_TRY(cli_save(run, work->paths[i], &image, NULL));
        cli_note(run, "wrote %s", work->paths[i]);
    }
    GW_TRY(gather(work, &sums[VELOCITY], work->paths[VELOCITY], &image));
    if (draws)
        GW_TRY(draw(work, &traces, &sums[VELOCITY]));
    cli_json_number(run, "misfit", misfit);
    if (run->writes)
        cli_print(run, "misfit %s\n", cli_number_text(misfit).text);
    return cli_write_output(run, &image, NULL);
}

/* ---- The command ---- */

static gw_status check_outputs(job *work, gw_dtype dtype) {
    work->form = cli_wave_like_model(&work->setup, dtype);
    GW_TRY(cli_check_output(work->run, &work->form, NULL));
    for (int i = DENSITY; i < SUMS; i++)
        if (work->paths[i])
            GW_TRY(gw_image_check_write(work->paths[i], &work->form, NULL));
    return GW_OK;
}

/* A uniform density or loss has a gradient at each node too. */
static void spread(const gw_view *velocity, gw_view *property) {
    for (int axis = property->ndim; axis < velocity->ndim; axis++) {
        property->shape[axis] = velocity->shape[axis];
        property->strides[axis] = 0;
    }
    property->ndim = velocity->ndim;
}

static gw_status read_setup(job *work, gw_wave_gradient_options *options) {
    cli_run *run = work->run;
    cli_wave_setup *setup = &work->setup;
    options->density = work->paths[DENSITY];
    options->loss = work->paths[LOSS];
    GW_TRY(cli_require(run, "observed"));
    if (options->density && !cli_text(run, "density"))
        return CLI_USAGE(run, "--density-gradient needs --density");
    if (options->loss && !cli_text(run, "q") && !cli_text(run, "attenuation"))
        return CLI_USAGE(run, "--loss-gradient needs --q or --attenuation");
    GW_TRY(cli_integer(run, "every", 1, INT32_MAX, &options->every));
    GW_TRY(cli_wave_read_setup(run, setup));
    if (options->density)
        spread(&setup->velocity, &setup->density);
    if (options->loss)
        spread(&setup->velocity, &setup->loss);
    return GW_OK;
}

static gw_status gradient(cli_run *run) {
    job work = {.run = run,
                .plot_path = run->writes ? cli_text(run, "plot") : NULL,
                .paths = {run->operands[1], cli_text(run, "density-gradient"),
                          cli_text(run, "loss-gradient"), cli_text(run, "illumination")}};
    gw_wave_gradient_options options = {.size = sizeof options};
    const cli_wave_setup *setup = &work.setup;
    GW_TRY(read_setup(&work, &options));
    const gw_dtype dtype =
        setup->options.dtype ? setup->options.dtype : gw_dtype_result(setup->velocity.dtype);
    work.shots = setup->separate ? setup->sources.shape[0] : 1;
    work.first = cli_wave_first_shot(run->team, 0, work.shots);
    work.count = cli_wave_first_shot(run->team, 1, work.shots) - work.first;
    GW_TRY(check_outputs(&work, dtype));
    GW_TRY(cli_wave_open_batch(run, setup, work.first, work.count, &options, &work.batch));
    GW_TRY(read_observed(&work, dtype));
    const gw_wave_simulation *wave = gw_wave_batch_simulation(work.batch);
    const gw_wave_info info = cli_wave_info(wave);
    if (work.plot_path)
        GW_TRY(cli_wave_plot_begin(run, &setup->velocity, setup->sources.data, &setup->options,
                                   &info, work.plot_path, &work.plot));
    cli_wave_report(run, wave);
    cli_note(run, "shots: %lld, %lld at once; the forward field is %s", (long long)work.shots,
             (long long)info.shots_at_once,
             info.sweeps > 1 ? "recomputed from checkpoints" : "stored");
    cli_json_integer(run, "sweeps", info.sweeps);
    return compute(&work);
}

static const cli_option options[] = {
    {"observed", "GATHERS",
     "the recorded traces: one file, or the name from which wave numbers its files",
     .kind = CLI_INPUT},
    CLI_WAVE_OPTIONS,
    {"every", "N", "keep every Nth step of the forward field (default 1)", .kind = CLI_SETTING},
    {"density-gradient", "FILE", "also write the gradient in --density", .kind = CLI_OUTPUT},
    {"loss-gradient", "FILE", "also write the gradient in --q or --attenuation",
     .kind = CLI_OUTPUT},
    {"illumination", "FILE", "write the field squared, summed over samples and shots",
     .kind = CLI_OUTPUT},
    {"plot", "PNG", "draw the first shot's residual, and the gradient over the model",
     .kind = CLI_OUTPUT},
    {0},
};

const cli_command cli_gradient_command = {
    .name = "gradient",
    .summary = "find how a velocity model's misfit to recorded traces changes with it",
    .operands = {"VELOCITY", "OUT"},
    .details = "Prints the misfit, half the sum of the squared differences between the traces of "
               "gridwave wave and the observed ones, and writes its gradient in the velocity, with "
               "the axes of the model's file. Observed traces go by shot and then by receiver, in "
               "the order of the tables. The ranks of gridwave-mpi share out the shots.",
    .example =
        "gridwave gradient model.npy gradient.npy --observed gather.sgy --spacing 10 --source "
        "20,500 --receivers line.csv --ricker 15 --dt 0.002 --duration 2 --plot gradient.png",
    .options = options,
    .shared = CLI_READS,
    .shared_by_ranks = true,
    .rescales = true,
    .run = gradient,
};
