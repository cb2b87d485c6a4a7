"""The Mandelbrot set: a thread for each pixel, with a loop whose length depends on the data."""

import numpy as np

import tenorite as tn


def escape_time(re, im, limit):
    x = y = 0.0
    for step in range(limit):
        x, y = x * x - y * y + re, 2 * x * y + im
        if x * x + y * y > 4:
            return step
    return limit


# The orbit is chaotic, so only unfused arithmetic gives NumPy's picture to the last pixel.
@tn.kernel(fma=False)
def mandelbrot(image: tn.Array2[tn.i32], corner: tuple[float, float], pixel: float, limit: int):
    row, col = tn.global_idx.y, tn.global_idx.x
    if row < image.shape[0] and col < image.shape[1]:
        image[row, col] = escape_time(corner[0] + col * pixel, corner[1] + row * pixel, limit)


def with_numpy(shape, corner, pixel, limit):
    rows, cols = np.indices(shape)
    re, im = corner[0] + cols * pixel, corner[1] + rows * pixel
    x, y, image = np.zeros(shape), np.zeros(shape), np.full(shape, limit)
    with np.errstate(all="ignore"):
        for step in range(limit):
            x, y = x * x - y * y + re, 2 * x * y + im
            image[(image == limit) & (x * x + y * y > 4)] = step
    return image


def main():
    height, width, limit = 240, 300, 100
    view = (-2.2, -1.2), 0.01, limit
    image = np.full((height, width), -1, np.int32)
    mandelbrot.over(width, height)(image, *view)
    np.testing.assert_array_equal(image, with_numpy(image.shape, *view))
    for line in image[::10, ::4]:
        print("".join("@" if steps == limit else " .:-=+*#"[min(steps // 3, 7)] for steps in line))
    print(f"mandelbrot: {image.size} pixels match NumPy")


if __name__ == "__main__":
    main()
