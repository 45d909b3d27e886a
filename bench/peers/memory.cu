/* The GPU's read roofline. */

extern "C" __global__ void read_all(const uint4 *__restrict__ words, long long count,
                                    unsigned *found) {
    const long long step = (long long)gridDim.x * blockDim.x;
    unsigned folded = 0;
#pragma unroll 4
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step) {
        const uint4 word = words[i];
        folded ^= word.x ^ word.y ^ word.z ^ word.w;
    }
    if (folded == 0x12345678U) /* keeps the loads alive */
        *found = 1;
}
