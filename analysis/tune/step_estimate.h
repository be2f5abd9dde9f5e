/* A step's time by formula, without simulating it. It serves only to choose the layouts that are
 * worth simulating. */
#pragma once

#include "traffic_costs.h"
#include "training/block_work.h"

double step_rough_us(const training *training, const block_work *blocks, traffic_costs *costs);
