/* How many thread blocks a kernel gets. The CUDA backend, the estimate behind `auto` and the
 * simulator all go by this. */
#pragma once

#include <math.h>

/* For a kernel of a rank that has its own GPU. NCCL has 16 channels between Hopper or Ampere nodes
 * and through their switches, and 32 on Blackwell, whose NVLink is twice as fast. */
enum { USUAL_BLOCKS = 16, BLACKWELL_BLOCKS = 32, BLACKWELL_MULTIPROCESSORS = 148 };

/* `share` is the rank's part of the multiprocessors of a GPU that has `sharers` ranks. Sizes are
 * mostly powers of two, and then so are the channels' shares. */
static inline int usual_blocks(int share, int sharers)
{
    const int most = sharers > 1                         ? 1 << ilogb(share)
                     : share < BLACKWELL_MULTIPROCESSORS ? USUAL_BLOCKS
                                                         : BLACKWELL_BLOCKS;
    return share < most ? share : most;
}

/* How many times slower each lane is than one with a block to itself. A block has up to four lanes,
 * and threads enough for two to go at full speed. */
static inline double block_crowding(int lanes, int blocks)
{
    const int per_block = (lanes - 1) / blocks + 1;
    return per_block <= 2 ? 1 : per_block == 3 ? 1.5 : 2;
}
