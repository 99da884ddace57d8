// What streams carry: words of several lanes, each of which holds one coded element.
#ifndef NNC_WORD_HPP
#define NNC_WORD_HPP

#define AP_INT_MAX_W 4096
#include <ap_int.h>
#include <hls_stream.h>
#include <stdint.h>

namespace nnc
{

template <class To, class From> To bitcast(From from)
{
#pragma HLS inline
    union {
        From from;
        To to;
    } both;

    both.from = from;
    return both.to;
}

// Counts modulo `limit`, and tells when it starts again.
inline bool wraps(int &counter, int limit)
{
#pragma HLS inline
    bool is_last = counter == limit - 1;

    counter = is_last ? 0 : counter + 1;
    return is_last;
}

inline uint64_t low_bits(int count)
{
#pragma HLS inline
    return count >= 64 ? ~uint64_t(0) : (uint64_t(1) << count) - 1;
}

// An adder tree. The masks let synthesis drop the bits that stay zero.
inline int popcount(uint64_t x)
{
#pragma HLS inline
    x = (x & 0x5555555555555555) + (x >> 1 & 0x5555555555555555);
    x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333);
    x = (x + (x >> 4)) & 0x0f0f0f0f0f0f0f0f;
    x += x >> 8;
    x += x >> 16;
    return int((x + (x >> 32)) & 127);
}

// The integer Offset + Step * field.
template <int Bits, bool IsSigned, int64_t Offset = 0, int64_t Step = 1> struct Int {
    typedef int64_t Value;
    static const int bits = Bits;

    static Value decode(uint64_t field)
    {
#pragma HLS inline
        int64_t extended = int64_t(field << (64 - Bits)) >> (64 - Bits);

        return Offset + Step * (IsSigned ? extended : int64_t(field));
    }

    static uint64_t encode(Value value)
    {
#pragma HLS inline
        return uint64_t(value - Offset) / Step;
    }
};

template <int Bits> using Signed = Int<Bits, true>;
template <int Bits> using Unsigned = Int<Bits, false>;
typedef Int<1, false, -1, 2> Bipolar;

template <class T, class Field> struct Real {
    typedef T Value;
    static const int bits = 8 * sizeof(T);

    static Value decode(uint64_t field)
    {
#pragma HLS inline
        return bitcast<T>(Field(field));
    }

    static uint64_t encode(Value value)
    {
#pragma HLS inline
        return bitcast<Field>(value);
    }
};

typedef Real<float, uint32_t> Float;
typedef Real<double, uint64_t> Double;

// Lane 0 is in the lowest bits.
template <class LaneCode, int Lanes> struct Word {
    typedef LaneCode Code;
    typedef typename Code::Value Value;
    static const int lanes = Lanes;

    ap_uint<Code::bits * Lanes> bits;

    uint64_t field(int lane) const
    {
#pragma HLS inline
        return bits.range((lane + 1) * Code::bits - 1, lane * Code::bits).to_uint64();
    }

    void set_field(int lane, uint64_t field)
    {
#pragma HLS inline
        bits.range((lane + 1) * Code::bits - 1, lane * Code::bits) = (unsigned long long)field;
    }

    Value get(int lane) const
    {
#pragma HLS inline
        return Code::decode(field(lane));
    }

    void set(int lane, Value value)
    {
#pragma HLS inline
        set_field(lane, Code::encode(value));
    }
};

template <class W> void recode(const W &from, W &to)
{
#pragma HLS inline
    to = from;
}

template <class From, class To> void recode(const From &from, To &to)
{
#pragma HLS inline
    for (int lane = 0; lane < To::lanes; lane++) {
#pragma HLS unroll
        to.set(lane, from.get(lane));
    }
}

} // namespace nnc

#endif
