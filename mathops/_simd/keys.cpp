// Turns values into keys and back. These plain loops are left to the vectoriser.
#include "keys_api.h"
#include "prefetch.h"
#include "vector.hpp"

namespace mathops::MATHOPS_TARGET {
namespace {

template <class U> constexpr U kSignBit = U(1) << (8 * sizeof(U) - 1);

// A code maps the bits of a value, as an unsigned `Bits`, to its key and back.
struct BooleanCode {
    using Bits = uint8_t;
    static Bits encode(Bits x) { return x != 0; }
    static Bits decode(Bits key) { return key; }
};

template <class U> struct IntegerCode {
    using Bits = U;
    U offset;  // takes the lowest value to 0
    U encode(U x) const { return U(x + offset); }
    U decode(U key) const { return U(key - offset); }
};

template <class U, int FractionBits> struct FloatCode {
    using Bits = U;
    static constexpr U sign = kSignBit<U>, infinity = sign - (U(1) << FractionBits);
    static constexpr U nan = infinity | U(1) << (FractionBits - 1);

    static U encode(U x) {
        const U size = x & U(~sign), key = x & sign ? U(sign - size) : U(sign + size);
        return size > infinity ? U(sign + nan) : key;
    }
    static U decode(U key) { return key & sign ? U(key - sign) : U(sign | (sign - key)); }
};

template <class U> IntegerCode<U> integer_code(char kind) {
    // NaT is the lowest int64. An offset of one less wraps it round to the top.
    return {kind == 'u' ? U(0) : kind == 'i' ? kSignBit<U> : U(kSignBit<U> - 1)};
}

template <class Body> MATHOPS_INLINE void with_code(const Column& column, Body body) {
    if (column.kind == 'b') return body(BooleanCode{});
    if (column.kind == 'f') {
        if (column.itemsize == 2) return body(FloatCode<uint16_t, 10>{});
        if (column.itemsize == 4) return body(FloatCode<uint32_t, 23>{});
        return body(FloatCode<uint64_t, 52>{});
    }
    if (column.itemsize == 1) return body(integer_code<uint8_t>(column.kind));
    if (column.itemsize == 2) return body(integer_code<uint16_t>(column.kind));
    if (column.itemsize == 4) return body(integer_code<uint32_t>(column.kind));
    return body(integer_code<uint64_t>(column.kind));
}

template <class Code>
MATHOPS_INLINE void encode_run(Code code, const char* from, Size stride, Size count,
                               uint64_t* __restrict keys) {
    for (Size i = 0; i < count; ++i) {
        typename Code::Bits bits;
        memcpy(&bits, from + i * stride, sizeof bits);
        keys[i] = code.encode(bits);
    }
}

void encode(const Column* column, Size start, Size count, uint64_t* keys) {
    const Size stride = column->stride;
    const char* from = column->data + start * stride;
    with_code(*column, [=](auto code) {
        constexpr Size itemsize = sizeof(typename decltype(code)::Bits);
        if (stride == itemsize) encode_run(code, from, itemsize, count, keys);
        else encode_run(code, from, stride, count, keys);
    });
}

void encode_rows(const Column* column, const int64_t* rows, Size step, Size count, uint64_t* keys) {
    const char* data = column->data;
    const Size stride = column->stride;
    for (Size i = 0; i < count; ++i) prefetch(data + rows[i * step] * stride);
    with_code(*column, [=](auto code) {
        for (Size i = 0; i < count; ++i) {
            encode_run(code, data + rows[i * step] * stride, 0, 1, keys + i);
        }
    });
}

void decode(const Column* column, const uint64_t* keys, Size count, void* values) {
    with_code(*column, [=](auto code) {
        using Bits = typename decltype(code)::Bits;
        Bits* __restrict out = static_cast<Bits*>(values);
        for (Size i = 0, stop = count; i < stop; ++i) out[i] = code.decode(Bits(keys[i]));
    });
}

void survey(const uint64_t* keys, Size count, KeySurvey* total) {
    auto [lowest, highest, bits_in_any, bits_in_all] = *total;
    for (Size i = 0; i < count; ++i) {
        lowest = minimum(lowest, keys[i]);
        highest = maximum(highest, keys[i]);
        bits_in_any |= keys[i];
        bits_in_all &= keys[i];
    }
    *total = {lowest, highest, bits_in_any, bits_in_all};
}

void hash(const uint64_t* keys, Size count, uint64_t seed, uint64_t* __restrict hashes) {
    for (Size i = 0; i < count; ++i) hashes[i] = mix_bits(keys[i] + seed);
}

bool to_slots(uint64_t* keys, Size count, KeyRange range) {
    uint64_t strays = 0;
    for (Size i = 0; i < count; ++i) {
        const uint64_t offset = keys[i] - range.lowest;
        keys[i] = minimum(offset >> range.shift, range.last_slot);
        strays |= offset ^ keys[i] << range.shift;
    }
    return strays == 0;
}

}  // namespace

const KeyFunctions* key_loops() {
    static constexpr KeyFunctions loops = {encode, encode_rows, decode, survey, hash, to_slots};
    return &loops;
}

}  // namespace mathops::MATHOPS_TARGET
