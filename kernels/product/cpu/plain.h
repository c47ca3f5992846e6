// The CPU's plain kernel, for quantised factors and for groups.
#pragma once

#include <span>

#include "kernels/common/cpu.h"
#include "kernels/product/job.h"

namespace hone::kernels::product {

Guesses PlainGuesses(const Job& job, const v1::Environment& cpu);

// Its step calls FAMILY_plain.
Status AddPlain(v1::Plan& plan, const Job& job, const v1::Environment& cpu,
                const v1::Strategy& strategy);
void RunPlain(std::span<void* const> arguments);

}  // namespace hone::kernels::product
