#pragma once

#include "gpu/lower/role.h"
#include "gpu/lower/shared.h"

// No asynchronous copy can start in the middle of a word, as every other row of a 16-bit matrix with an odd pitch does.
// So we copy the aligned chunks of 16 bytes that cover each row, and slide the row into place once it has arrived:
//
//     in memory    | . . . a b c d e | f g h i j k l m | n o p . . . . . |
//     fetched      | . . . a b c d e | f g h i j k l m |      | n o p 0 0 0 0 0 |   in a spare chunk, after the tile
//     settled      | a b c d e f g h | i j k l m n o p |
//
// What precedes the row in its first chunk is read too, but cannot be on another page. Nothing past a row's end is.

namespace despina::gpu::nvidia {

/// Starts the copies, by `cp.async`.
void fetchShiftedRows(Role& role, const Buffer& buffer, const SharedTile& shared);
/// Each thread takes whole rows of a panel, so only those who read the tile need a barrier, afterwards.
void settleShiftedRows(Role& role, const Buffer& buffer, const SharedTile& shared);

}  // namespace despina::gpu::nvidia
