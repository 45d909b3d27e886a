/* What the files of the GPU's back end offer. */
#ifndef GW_REGIONS_GPU_H
#define GW_REGIONS_GPU_H

#include "regions/backend.h"

GW_BEGIN_C

int64_t gw_gpu_label_bytes(const gw_job *job, const gw_labelling *work);
gw_status gw_gpu_label(gw_job *job, const gw_labelling *work, void *workspace, gw_buffer *runs,
                       int64_t *count);
int64_t gw_gpu_distance_bytes(const gw_job *job, const gw_transform *work);
gw_status gw_gpu_distance(gw_job *job, const gw_transform *work, void *workspace);
gw_status gw_gpu_from_corner(gw_job *job, const gw_cornering *corner);
void gw_gpu_choose_copies(const gw_job *job, gw_tally *tally);
gw_status gw_gpu_sweep(gw_job *job, const gw_tally *tally, gw_sweep sweep);
gw_status gw_gpu_pack(gw_job *job, const gw_bit_rows *rows, void *bits);
gw_status gw_gpu_unpack(gw_job *job, const gw_bit_rows *rows, const void *bits);
gw_status gw_gpu_fold(gw_job *job, const gw_bit_fold *fold, void *bits, gw_bit_range *changed);
gw_status gw_gpu_fuse(gw_job *job, const gw_bit_fold *fold, void *bits, int64_t *steps);

GW_END_C

#endif
