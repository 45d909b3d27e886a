/* The sources and receivers of gridwave wave: points or transducers, from flags or tables. */
#include "commands/wave/wave.h"

#include <string.h>
#include <strings.h>

/* What a row holds. */
typedef struct form {
    int kind, ndim, columns;
    const char *names;
} form;

static gw_status read_form(cli_run *run, const char *flag, int usual, int ndim, form *row) {
    static const char *const kinds[] = {[GW_WAVE_POINT] = "point",
                                        [GW_WAVE_BOWL] = "bowl",
                                        [GW_WAVE_DISC] = "disc",
                                        [GW_WAVE_RECTANGLE] = "rectangle"};
    *row = (form){usual, ndim, 1, cli_wave_axis_names(ndim)};
    GW_TRY(cli_choice(run, flag, kinds, GW_COUNT_OF(kinds), &row->kind));
    if (row->kind == GW_WAVE_RECTANGLE)
        row->names = ndim == 2 ? "z,x,az,ax" : "z,y,x,az,ay,ax,bz,by,bx";
    else if (row->kind != GW_WAVE_POINT)
        row->names = ndim == 2 ? "z,x,cz,cx,diameter" : "z,y,x,cz,cy,cx,diameter";
    for (const char *letter = row->names; *letter; letter++)
        row->columns += *letter == ',';
    return GW_OK;
}

static gw_status read_rows(cli_run *run, const char *flag, form row, gw_view *rows) {
    const gw_table_options options = {.names = row.names, .unit = "m"};
    const char *path = cli_text(run, flag), *ending = strrchr(path, '.');
    const bool is_array = ending && strcasecmp(ending, ".npy") == 0;
    GW_TRY((is_array ? cli_read_doubles : cli_read_table)(run, path, options, rows));
    if (rows->ndim != 2 || rows->shape[0] < 1 || rows->shape[1] != row.columns)
        return GW_FAIL(GW_ERROR_VALUE, "%s is %s; --%s needs a row of %s for each %s", path,
                       cli_shape_text(rows).text, flag, row.names,
                       row.kind ? "transducer" : "point");
    return GW_OK;
}

static gw_status parse_source(cli_run *run, const char *text, form row, double *values) {
    if (cli_parse_numbers(run, "source", text, row.columns, row.columns, values, NULL) != GW_OK)
        return CLI_USAGE(run, "%s, as %s", gw_last_error(), row.names);
    return GW_OK;
}

static gw_status parse_bowl(cli_run *run, const char *text, form row, double *values) {
    const char *rest = text, *names = cli_wave_axis_names(row.ndim);
    for (int64_t i = 0; i < 3; i++) {
        char part[256];
        const int length = (int)strcspn(rest, ":"), count = i < 2 ? row.ndim : 1;
        const bool fits = snprintf(part, sizeof part, "%.*s", length, rest) < (int)sizeof part;
        if (!fits || rest[length] != (i < 2 ? ':' : 0) ||
            cli_parse_numbers(run, "bowl", part, count, count, values + i * row.ndim, NULL) !=
                GW_OK)
            return CLI_USAGE(
                run, "--bowl is \"%s\"; use APEX:CENTRE:DIAMETER in metres, as %s:%s:diameter",
                text, names, names);
        rest += length + 1;
    }
    return GW_OK;
}

static gw_status read_source_flags(cli_run *run, bool bowls, form row, gw_view *rows) {
    const char *flag = bowls ? "bowl" : "source";
    int count = 0;
    while (cli_text_at(run, flag, count))
        count++;
    GW_TRY(cli_allocate_view(run, GW_FLOAT64, 2, (int64_t[]){count, row.columns}, rows));
    for (int i = 0; i < count; i++)
        GW_TRY((bowls ? parse_bowl : parse_source)(
            run, cli_text_at(run, flag, i), row, (double *)rows->data + (int64_t)i * row.columns));
    return GW_OK;
}

/* Leaves only the positions in `rows`. */
static gw_status split_rows(cli_run *run, form row, gw_view *rows, gw_wave_transducer **surfaces) {
    const int64_t count = rows->shape[0], ndim = row.ndim;
    double *values = rows->data;
    if (row.kind == GW_WAVE_POINT)
        return GW_OK;
    *surfaces = cli_allocate(run, count, sizeof **surfaces);
    if (!*surfaces)
        return GW_ERROR_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        const double *own = values + i * row.columns;
        gw_wave_transducer *surface = *surfaces + i;
        surface->kind = (gw_wave_transducer_kind)row.kind;
        for (int side = 0; row.kind == GW_WAVE_RECTANGLE && side < ndim - 1; side++)
            memcpy(surface->sides[side], own + (side + 1) * ndim, ndim * sizeof *own);
        if (row.kind != GW_WAVE_RECTANGLE) {
            memcpy(surface->towards, own + ndim, ndim * sizeof *own);
            surface->diameter = own[2 * ndim];
        }
        memmove(values + i * ndim, own, ndim * sizeof *own);
    }
    *rows = gw_view_dense(values, GW_FLOAT64, 2, (int64_t[]){count, ndim});
    return GW_OK;
}

static gw_status read_delays(cli_run *run, cli_wave_setup *setup) {
    const char *path = cli_text(run, "delays");
    const int64_t count = setup->sources.shape[0];
    gw_view table;
    if (!path)
        return GW_OK;
    GW_TRY(cli_read_doubles(run, path, (gw_table_options){.unit = "s"}, &table));
    if (gw_view_count(&table) != count ||
        (table.ndim > 1 && table.shape[0] != count && table.shape[0] != 1))
        return GW_FAIL(GW_ERROR_VALUE, "%s is %s; --delays needs a time for each of %lld sources",
                       path, cli_shape_text(&table).text, (long long)count);
    setup->delays = gw_view_dense(table.data, GW_FLOAT64, 1, &count);
    return GW_OK;
}

gw_status cli_wave_read_places(cli_run *run, cli_wave_setup *setup) {
    const int ndim = setup->velocity.ndim;
    form row;
    const bool bowls = cli_text(run, "bowl");
    if (bowls && cli_text(run, "source-shape"))
        return CLI_USAGE(run, "--source-shape is for --source, --sources or --shots, not --bowl");
    GW_TRY(read_form(run, "source-shape", bowls ? GW_WAVE_BOWL : GW_WAVE_POINT, ndim, &row));
    GW_TRY(bowls || cli_text(run, "source")
               ? read_source_flags(run, bowls, row, &setup->sources)
               : read_rows(run, setup->separate ? "shots" : "sources", row, &setup->sources));
    GW_TRY(split_rows(run, row, &setup->sources, &setup->emitters));
    setup->receivers = gw_view_dense(NULL, GW_FLOAT64, 2, (int64_t[]){0, ndim});
    if (cli_text(run, "receivers")) {
        GW_TRY(read_form(run, "receiver-shape", GW_WAVE_POINT, ndim, &row));
        GW_TRY(read_rows(run, "receivers", row, &setup->receivers));
        GW_TRY(split_rows(run, row, &setup->receivers, &setup->listeners));
    }
    return read_delays(run, setup);
}
