// Stages that only move elements.
#ifndef NNC_ROUTE_HPP
#define NNC_ROUTE_HPP

#include "word.hpp"

namespace nnc
{

template <int Words, class W, class... Streams> void fork(hls::stream<W> &in, Streams &...out)
{
#pragma HLS inline
    for (int trip = 0; trip < Words; trip++) {
#pragma HLS pipeline II = 1 style = flp
        const W word = in.read();
        const int written[] = {(out.write(word), 0)...};

        (void)written;
    }
}

// Takes FirstWords from one stream and SecondWords from the other, in turn.
template <int Words, int FirstWords, int SecondWords, class First, class Second, class Out>
void concat(hls::stream<First> &first, hls::stream<Second> &second, hls::stream<Out> &out)
{
#pragma HLS inline
    Out word = {0};
    int at = 0;

    for (int trip = 0; trip < Words; trip++) {
#pragma HLS pipeline II = 1 style = flp
        if (at < FirstWords)
            recode(first.read(), word);
        else
            recode(second.read(), word);
        out.write(word);
        wraps(at, FirstWords + SecondWords);
    }
}

// Changes the number of lanes. Unit is the greatest common divisor of the two.
template <int Trips, int Unit, class In, class Out>
void convert(hls::stream<In> &in, hls::stream<Out> &out)
{
#pragma HLS inline
    const int room = In::lanes + Out::lanes - Unit;
    ap_uint<In::Code::bits> held[room];
#pragma HLS array_partition variable = held complete
    Out word = {0};
    int count = 0;

    for (int trip = 0; trip < Trips; trip++) {
#pragma HLS pipeline II = 1 style = flp
        if (count < Out::lanes) {
            const In next = in.read();

            for (int at = 0; at < Out::lanes; at += Unit) {
#pragma HLS unroll
                if (at != count)
                    continue;
                for (int lane = 0; lane < In::lanes; lane++) {
#pragma HLS unroll
                    held[at + lane] = next.field(lane);
                }
            }
            count += In::lanes;
        }
        if (count < Out::lanes)
            continue;
        for (int lane = 0; lane < room; lane++) {
#pragma HLS unroll
            if (lane < Out::lanes)
                word.set_field(lane, held[lane].to_uint64());
            else
                held[lane - Out::lanes] = held[lane];
        }
        out.write(word);
        count -= Out::lanes;
    }
}

} // namespace nnc

#endif
