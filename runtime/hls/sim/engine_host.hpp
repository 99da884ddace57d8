// The host's side of the engine's ports. This is not synthesised.
#ifndef NNC_ENGINE_HOST_HPP
#define NNC_ENGINE_HOST_HPP

#include "../nnc/scalar.hpp"
#include "host.hpp"

#include <vector>

namespace nnc
{

// From planes of floats to pixels with `fraction` bits behind the point.
template <class Pixel>
void send_pixels(const float *image, long pixels, int fraction, hls::stream<Pixel> &to)
{
    const float limit = 1 << (Pixel::Code::bits - 1), scale = std::ldexp(1.0f, fraction);
    std::vector<int32_t> fixed(pixels * Pixel::lanes);

    for (size_t i = 0; i < fixed.size(); i++)
        fixed[i] = saturate<int32_t>(min(max(std::rint(image[i] * scale), -limit), limit - 1));
    send(fixed.data(), fixed.size(), {{pixels, 1}, {Pixel::lanes, pixels}}, to);
}

template <class W>
void receive_scores(float *scores, long count, int exponent, hls::stream<W> &from)
{
    for (long i = 0; i < count; i++)
        scores[i] = float(from.read().get(0)) * std::ldexp(1.0f, exponent);
}

} // namespace nnc

#endif
