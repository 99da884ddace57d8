// The host's side of the ports: row-major tensors to and from streams. This is not synthesised.
#ifndef NNC_HOST_HPP
#define NNC_HOST_HPP

#include "../nnc/word.hpp"

#include <initializer_list>

namespace nnc
{

// A stream visits a tensor as nested loops do, from the outermost.
struct Digit {
    long extent, stride;
};

typedef std::initializer_list<Digit> Order;

inline long position(Order order, long in_stream)
{
    long at = 0;

    for (const Digit *digit = order.end(); digit-- != order.begin(); in_stream /= digit->extent)
        at += in_stream % digit->extent * digit->stride;
    return at;
}

template <class T, class W> void send(const T *tensor, long count, Order order, hls::stream<W> &to)
{
    W word = {0};

    for (long at = 0; at < count; at += W::lanes) {
        for (int lane = 0; lane < W::lanes; lane++)
            word.set(lane, tensor[position(order, at + lane)]);
        to.write(word);
    }
}

template <class T, class W> void receive(T *tensor, long count, Order order, hls::stream<W> &from)
{
    for (long at = 0; at < count; at += W::lanes) {
        const W word = from.read();

        for (int lane = 0; lane < W::lanes; lane++)
            tensor[position(order, at + lane)] = T(word.get(lane));
    }
}

} // namespace nnc

#endif
