#include "regions/cuda/gpu.h"

const gw_regions_backend gw_regions_cuda = {.label_bytes = gw_gpu_label_bytes,
                                            .label = gw_gpu_label,
                                            .distance_bytes = gw_gpu_distance_bytes,
                                            .distance = gw_gpu_distance,
                                            .from_corner = gw_gpu_from_corner,
                                            .choose_copies = gw_gpu_choose_copies,
                                            .sweep = gw_gpu_sweep,
                                            .pack = gw_gpu_pack,
                                            .unpack = gw_gpu_unpack,
                                            .fold = gw_gpu_fold,
                                            .fuse = gw_gpu_fuse};
