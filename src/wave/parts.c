/* Transducers as receivers. Each is recorded in parts that lie within one plane, and the parts are
 * added up after the run. So a large one is read by many threads, each part has one owner in a
 * team, and the bits are the same however many share the work. */
#include "wave/simulation.h"

#include <stdlib.h>

/* One table for all shots, or one for each, on the host. */
typedef struct part_tables {
    int64_t count, receivers;
    gw_wave_terms taps;
    int64_t *ends;       /* 0, then the end of each receiver's taps, through all the tables */
    int64_t parts;       /* the most of any table */
    int64_t *first_part; /* [count][receivers + 1] */
    int64_t *first_tap;  /* [count][parts + 1] */
} part_tables;

/* Cuts a table into parts, and counts them. Sets their first taps unless `first_tap` is NULL. */
static int64_t cut(const gw_wave_grid *grid, const part_tables *tables, int64_t table,
                   int64_t *first_tap) {
    const int64_t *ends = tables->ends + table * tables->receivers;
    const gw_wave_term *taps = tables->taps.terms;
    int64_t *first_part = tables->first_part + table * (tables->receivers + 1), parts = 0;
    for (int64_t i = 0; i < tables->receivers; i++) {
        for (int64_t tap = ends[i]; tap < ends[i + 1]; parts++) {
            const int64_t most = gw_min(tap + GW_WAVE_PART_TAPS, ends[i + 1]);
            const int64_t next_plane = gw_round_up(taps[tap].cell + 1, grid->plane);
            if (first_tap)
                first_tap[parts] = tap;
            while (tap < most && taps[tap].cell < next_plane)
                tap++;
        }
        first_part[i + 1] = parts;
    }
    for (int64_t part = parts; first_tap && part <= tables->parts; part++)
        first_tap[part] = ends[tables->receivers];
    return parts;
}

/* Empties the parts in other ranks' planes. A team has one table. */
static void keep_owned(const gw_wave_grid *grid, part_tables *tables) {
    gw_wave_term *taps = tables->taps.terms;
    int64_t kept = 0;
    for (int64_t part = 0; part < tables->parts; part++) {
        const int64_t first = tables->first_tap[part], count = tables->first_tap[part + 1] - first;
        const int64_t plane = taps[first].cell / grid->plane;
        tables->first_tap[part] = kept;
        if (plane < grid->owned[0] || plane >= grid->owned[1])
            continue;
        memmove(taps + kept, taps + first, count * sizeof *taps);
        kept += count;
    }
    tables->first_tap[tables->parts] = tables->taps.count = kept;
}

static gw_status out_of_memory(const part_tables *tables) {
    return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %lld transducers",
                   (long long)tables->receivers);
}

static gw_status tabulate(const gw_wave_simulation *wave, const gw_wave_places *places,
                          gw_wave_group group, part_tables *tables) {
    const int64_t before = places->own ? group.first * places->count : 0;
    tables->ends = calloc(tables->count * tables->receivers + 1, sizeof *tables->ends);
    tables->first_part = calloc(tables->count * (tables->receivers + 1) + 1, sizeof(int64_t));
    if (!tables->ends || !tables->first_part)
        return out_of_memory(tables);
    for (int64_t i = 0; i < tables->count * tables->receivers; i++) {
        GW_TRY(gw_wave_list_terms(wave, places, before + i, 0, 1, &tables->taps));
        tables->ends[i + 1] = tables->taps.count;
    }
    for (int64_t table = 0; table < tables->count; table++)
        tables->parts = gw_max(tables->parts, cut(&wave->grid, tables, table, NULL));
    tables->first_tap = calloc(tables->count * (tables->parts + 1) + 1, sizeof(int64_t));
    if (!tables->first_tap)
        return out_of_memory(tables);
    for (int64_t table = 0; table < tables->count; table++)
        cut(&wave->grid, tables, table, tables->first_tap + table * (tables->parts + 1));
    if (wave->team)
        keep_owned(&wave->grid, tables);
    return GW_OK;
}

static gw_status load(const gw_wave_simulation *wave, gw_job *job, const gw_wave_places *places,
                      gw_wave_group group, const part_tables *tables, gw_wave_loaded *shot) {
    const int64_t word = sizeof(int64_t), receivers = tables->receivers;
    GW_TRY(gw_buffer_fill(job, &shot->taps, tables->taps.terms,
                          tables->taps.count * (int64_t)sizeof(gw_wave_term)));
    GW_TRY(gw_buffer_fill(job, &shot->first_tap, tables->first_tap,
                          tables->count * (tables->parts + 1) * word));
    GW_TRY(gw_buffer_fill(job, &shot->first_part, tables->first_part,
                          tables->count * (receivers + 1) * word));
    for (int64_t table = 0; places->emit && table < tables->count; table++) {
        const int64_t *ends = tables->ends + table * receivers;
        const gw_wave_coupling own = {(gw_wave_term *)shot->taps.data + ends[0],
                                      ends[receivers] - ends[0], table};
        GW_TRY(wave->backend->couple(job, &wave->grid, &own));
    }
    shot->receivers_deaf = tables->count > 0 && tables->parts == 0;
    shot->points.taps = shot->taps.data;
    shot->points.first_tap = shot->first_tap.data;
    shot->points.receivers = tables->parts;
    shot->points.receivers_apart = places->own ? tables->parts + 1 : 0;
    shot->points.record_pitch = group.count * tables->parts;
    shot->parts = (gw_wave_parts){.dtype = wave->grid.dtype,
                                  .shots = group.count,
                                  .receivers = receivers,
                                  .parts = tables->parts,
                                  .first_part = shot->first_part.data,
                                  .apart = places->own ? receivers + 1 : 0};
    return GW_OK;
}

gw_status gw_wave_place_parts(const gw_wave_simulation *wave, gw_job *job,
                              const gw_wave_places *places, gw_wave_group group,
                              gw_wave_loaded *shot) {
    part_tables tables = {.count = places->own ? group.count : 1, .receivers = places->count};
    gw_status status = tabulate(wave, places, group, &tables);
    if (status == GW_OK)
        status = load(wave, job, places, group, &tables, shot);
    free(tables.taps.terms);
    free(tables.ends);
    free(tables.first_part);
    free(tables.first_tap);
    return status;
}

gw_status gw_wave_reserve_records(const gw_wave_simulation *wave, const gw_job *job, int64_t rows,
                                  gw_wave_loaded *shot) {
    const int64_t bytes = gw_wave_cell_bytes(wave);
    GW_TRY(gw_buffer_reserve(job, &shot->records, rows * shot->points.record_pitch, bytes));
    shot->points.records = shot->records.data;
    if (!shot->points.first_tap)
        return GW_OK;
    return gw_buffer_reserve(job, &shot->summed, rows * shot->parts.shots * shot->parts.receivers,
                             bytes);
}

gw_status gw_wave_whole_records(const gw_wave_simulation *wave, gw_job *job,
                                const gw_wave_loaded *shot, int64_t rows, void **records) {
    gw_wave_parts work = shot->parts;
    *records = shot->points.records;
    if (!shot->points.first_tap)
        return GW_OK;
    work.rows = rows;
    work.records = shot->points.records;
    work.sums = *records = shot->summed.data;
    return wave->backend->add_parts(job, &work);
}
