/* The flags of gridwave wave, turned into the library's arguments. */
#include "commands/wave/wave.h"

#include <math.h>
#include <string.h>

static const char *const SOURCE_FLAGS[] = {"source", "sources", "shots", "bowl"};
static const char *const WAVELET_FLAGS[] = {"ricker", "tone-burst", "wavelet", "tone"};

static gw_status read_absorb(cli_run *run, cli_wave_setup *setup) {
    const int faces = 2 * setup->velocity.ndim;
    int count = 0;
    GW_TRY(cli_integers(run, "absorb", 1, GW_COUNT_OF(setup->absorb), setup->absorb, &count));
    if (count > 1 && count != faces)
        return CLI_USAGE(run, "--absorb has %d numbers; give one, or two for each of %s", count,
                         cli_wave_axis_names(setup->velocity.ndim));
    for (int face = count; face < faces; face++)
        setup->absorb[face] = setup->absorb[0];
    setup->options.absorb = count ? setup->absorb : NULL;
    return GW_OK;
}

static gw_status read_maps(cli_run *run, cli_wave_setup *setup) {
    for (const char *text = cli_text(run, "maps"); text;) {
        char name[32];
        gw_wave_map_kind kind;
        text += strspn(text, " ");
        (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(text, ","), text);
        if (gw_wave_map_parse(name, &kind) != GW_OK)
            return CLI_USAGE(run, "--maps: %s", gw_last_error());
        setup->first_map = setup->options.maps ? setup->first_map : kind;
        setup->options.maps |= kind;
        text = strchr(text, ',') ? strchr(text, ',') + 1 : NULL;
    }
    setup->options.map_window = cli_text(run, "map-window") ? setup->map_window : NULL;
    return cli_numbers(run, "map-window", 2, 2, setup->map_window, NULL);
}

static gw_status read_loss_law(cli_run *run, cli_wave_setup *setup) {
    gw_wave_options *options = &setup->options;
    const bool lossy = cli_text(run, "q") || cli_text(run, "attenuation");
    if (cli_text(run, "q") && cli_text(run, "attenuation"))
        return CLI_USAGE(run, "--q and --attenuation are two ways to state the loss; give one");
    if (!lossy && cli_text(run, "power"))
        return CLI_USAGE(run, "--power needs --q or --attenuation");
    double tone[2] = {0};
    GW_TRY(cli_numbers(run, "tone", 1, 2, tone, NULL));
    if (!cli_text(run, "tone") && (lossy || options->maps & (GW_WAVE_AMPLITUDE | GW_WAVE_PHASE)))
        GW_TRY(cli_require(run, "frequency"));
    options->frequency = tone[0];
    options->power = cli_text(run, "power") ? &setup->power : NULL;
    options->band = cli_text(run, "band") ? setup->band : NULL;
    GW_TRY(cli_number(run, "frequency", &options->frequency));
    GW_TRY(cli_number(run, "power", &setup->power));
    return cli_numbers(run, "band", 2, 2, setup->band, NULL);
}

static gw_status read_positive(cli_run *run, const char *name, double *value) {
    GW_TRY(cli_number(run, name, value));
    if (cli_text(run, name) && !(*value > 0 && isfinite(*value)))
        return CLI_USAGE(run, "--%s is %g; use a positive number of seconds", name, *value);
    return GW_OK;
}

/* Those that do not depend on the model's number of axes. */
static gw_status read_scheme(cli_run *run, cli_wave_setup *setup) {
    gw_wave_options *options = &setup->options;
    int64_t order = 0;
    double duration = 0;
    GW_TRY(read_positive(run, "dt", &options->dt));
    GW_TRY(read_positive(run, "step", &options->step));
    GW_TRY(cli_number(run, "max-velocity", &options->max_velocity));
    if (cli_text(run, "max-velocity") && !(options->max_velocity > 0))
        return CLI_USAGE(run, "--max-velocity is %g; use a positive speed in m/s",
                         options->max_velocity);
    GW_TRY(read_positive(run, "duration", &duration));
    if (duration / options->dt > CLI_WAVE_MOST_SAMPLES)
        return CLI_USAGE(run, "--duration over --dt is %.3g samples; both are in seconds",
                         duration / options->dt);
    setup->samples = duration ? llround(duration / options->dt) + 1 : 0;
    GW_TRY(cli_integer(run, "order", 2, GW_WAVE_MAX_ORDER, &order));
    if (order % 2)
        return CLI_USAGE(run, "--order is %d; use an even number", (int)order);
    options->order = (int)order;
    options->free_surface = cli_text(run, "free-surface");
    options->uncorrected = cli_text(run, "no-correct");
    GW_TRY(cli_dtype(run, "dtype", &options->dtype));
    GW_TRY(read_maps(run, setup));
    return read_loss_law(run, setup);
}

gw_status cli_wave_read_setup(cli_run *run, cli_wave_setup *setup) {
    int source_flag, wavelet_flag;
    *setup =
        (cli_wave_setup){.options.size = sizeof setup->options, .separate = cli_text(run, "shots")};
    GW_TRY(cli_one_of(run, SOURCE_FLAGS, GW_COUNT_OF(SOURCE_FLAGS), &source_flag));
    if (!cli_text(run, "maps") || cli_text(run, "receiver-shape"))
        GW_TRY(cli_require(run, "receivers"));
    GW_TRY(cli_one_of(run, WAVELET_FLAGS, GW_COUNT_OF(WAVELET_FLAGS), &wavelet_flag));
    GW_TRY(cli_require(run, "dt"));
    if (!cli_text(run, "wavelet"))
        GW_TRY(cli_require(run, "duration"));
    GW_TRY(read_scheme(run, setup));
    GW_TRY(cli_wave_read_model(run, setup));
    GW_TRY(read_absorb(run, setup));
    GW_TRY(cli_wave_read_places(run, setup));
    return cli_wave_read_wavelet(run, setup);
}
