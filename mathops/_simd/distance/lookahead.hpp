// Asks for memory a little at a time, so that it arrives while the tile is computing.
#pragma once

#include "../prefetch.h"
#include "../vector.hpp"
#include "api.h"

namespace mathops::MATHOPS_TARGET {

// Request up to `lines` cache lines of the first patches, and remove those from them.
inline void request_upcoming(Patch* patches, Size lines) {
    for (Patch* patch = patches; patch < patches + UPCOMING_COUNT; ++patch) {
        while (patch->rows > 0) {
            const uintptr_t end = patch->address + patch->row_bytes;
            uintptr_t at = (patch->address + patch->done) & ~uintptr_t(kCacheLine - 1);
            for (; at < end; at += kCacheLine) {
                if (lines-- == 0) {
                    patch->done = maximum<Size>(at - patch->address, 0);
                    return;
                }
                prefetch_for_later(at);
            }
            patch->address += patch->stride;
            patch->done = 0;
            --patch->rows;
        }
    }
}

}  // namespace mathops::MATHOPS_TARGET
