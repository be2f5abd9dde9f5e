/* What other tools call Tutti's options and their values. */
#pragma once

#include "text.h"

extern const alias option_aliases[];

extern const alias fabric_aliases[], model_aliases[], number_format_aliases[], op_aliases[],
    switch_aliases[], type_aliases[];
